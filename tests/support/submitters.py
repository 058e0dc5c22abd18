"""Build downloads that have submitters but no files, for tests of identity resolution."""

from collections import defaultdict

from d2lmini.grading.lms.base import Download
from d2lmini.grading.lms.models import Attempt
from d2lmini.grading.lms.registry import ADAPTERS_BY_NAME


def create_download(*submitters, title="download.zip"):
    attempts = [Attempt(submitter, []) for submitter in submitters]
    return Download(ADAPTERS_BY_NAME[submitters[0].lms], title, frozenset(), attempts)


def identify_submitters(resolver, assignment_id, submitters):
    """Return the students that each of `submitters` resolves to."""
    students = defaultdict(list)
    for lms in dict.fromkeys(submitter.lms for submitter in submitters):
        download = create_download(*(each for each in submitters if each.lms == lms))
        scope = assignment_id if download.is_single_assignment else ""
        for student, attempt in resolver.identify_submitters(download, scope):
            students[attempt.submitter].append(student)
    return students
