"""Load a course, with the LMS adapters deciding which of its files are class records."""

from functools import partial

from d2lmini.course import loader
from d2lmini.grading.lms.class_records import is_class_record

read_course = partial(loader.read_course, is_class_record=is_class_record)
find_source_notebooks = partial(loader.find_source_notebooks, is_class_record=is_class_record)
