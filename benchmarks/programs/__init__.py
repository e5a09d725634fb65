"""Generated programs in the style of users, compiled and then checked against eager MindSpore."""

import msrl_core  # noqa: F401 (it sets the environment variables that MindSpore reads when it is imported)
