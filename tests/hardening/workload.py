"""Small calls that between them take every kernel down each of its paths on an H100.

test_workload.py holds them to that.
"""

from tests.support.families import items, listed

WORKLOAD = listed("WORKLOAD")
USUAL = listed("USUAL")
HOPPER = listed("HOPPER")
# sm_75 has device code of its own in every family, and no use for tf32.
OLDER = [
    *((75, case) for case in USUAL if not case.options.get("tf32")),
    *((arch, case) for arch, cases in items("OLDER") for case in cases),
]
