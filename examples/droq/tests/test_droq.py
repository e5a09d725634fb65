import numpy as np

import msrl_core
from msrl_core.testing import tasks


def test_it_learns_on_the_cpu_engine_with_twenty_updates_a_step(tmp_path):
    settings = {"hidden": [16], "batch_size": 32, "learning_starts": 200, "learning_rate": 3e-3, "temperature": 0.05}
    config = {"algorithm": {"type": "droq", **settings}, "env": tasks.Aim, "steps": 1200, "eval": {"every": 0}}
    run = msrl_core.train(config, out=tmp_path, progress=False)
    assert (run.summary["engine"], run.summary["updates"]) == ("cpu", 20 * 1001)
    actions = msrl_core.load(run).predict(np.arange(3, dtype=np.int32))
    np.testing.assert_allclose(actions.reshape(3), [3, 4, 5], atol=0.3)
