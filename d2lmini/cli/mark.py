"""`d2lmini mark`: open the marking page on a class."""

from argparse import Namespace

from d2lmini.cli.jupyter_launcher import launch_jupyter
from d2lmini.grading.marking.web.app import create_server_class
from d2lmini.grading.marking.web.publisher_process import PublisherProcess
from d2lmini.grading.storage.class_loader import open_class
from d2lmini.grading.storage.gradebook import Gradebook


def run_command(args: Namespace) -> int:
    class_directory = open_class(args.class_path)
    browser = [] if "--no-browser" in args.jupyter_arguments else ["--ServerApp.open_browser=True"]
    options = ["--ServerApp.default_url=/mark", *browser, *args.jupyter_arguments]
    with Gradebook(class_directory.database_path) as gradebook:
        publisher = PublisherProcess(class_directory.root)
        try:
            server_class = create_server_class(class_directory, gradebook, publisher)
            return launch_jupyter(server_class, class_directory.root, options)
        finally:
            publisher.close()
