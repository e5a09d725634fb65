"""The machine code of the tape. A change to any file in this folder compiles all of it again."""
