"""The list of supported LMSs. `base.LmsAdapter` describes how to add one."""

from d2lmini.grading.lms.adapters.blackboard import BlackboardAdapter
from d2lmini.grading.lms.adapters.brightspace import BrightspaceAdapter
from d2lmini.grading.lms.adapters.canvas import CanvasAdapter
from d2lmini.grading.lms.adapters.directory import DirectoryAdapter
from d2lmini.grading.lms.adapters.moodle import MoodleAdapter
from d2lmini.grading.lms.base import LmsAdapter

DIRECTORY_ADAPTER = DirectoryAdapter()
# The first adapter that recognises a name or a sheet is used, so ambiguous patterns come last.
ADAPTERS: list[LmsAdapter] = [
    MoodleAdapter(),
    BrightspaceAdapter(),
    BlackboardAdapter(),
    CanvasAdapter(),
    DIRECTORY_ADAPTER,
]
ADAPTERS_BY_NAME = {lms.name: lms for lms in ADAPTERS}
