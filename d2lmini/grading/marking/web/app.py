"""A Jupyter server that has only the marking routes: it starts no kernel and edits no file."""

from jupyter_server.serverapp import ServerApp

from d2lmini.grading.marking.web import (
    answer_handlers,
    overview_handlers,
    review_handlers,
    rubric_handlers,
)
from d2lmini.grading.marking.web.publisher_process import PublisherProcess
from d2lmini.grading.storage.class_directory import ClassDirectory
from d2lmini.grading.storage.gradebook import Gradebook

ROUTES = {
    "": overview_handlers.ClassOverviewHandler,
    r"/question/(\w+)": overview_handlers.QuestionHandler,
    r"/notebook/(\w+)": overview_handlers.NotebookHandler,
    r"/file/(.+)": overview_handlers.ClassFileHandler,
    r"/(marking\.js|marking\.css)": overview_handlers.AssetHandler,
    r"/answer/(\w+)": answer_handlers.AnswerHandler,
    r"/next/(\w+)": answer_handlers.NextAnswerHandler,
    r"/lease": answer_handlers.LeaseHandler,
    r"/rubric/(\w+)": rubric_handlers.RubricHandler,
    r"/review": review_handlers.ReviewQueueHandler,
    r"/flag/(\w+)": review_handlers.FlagHandler,
}


def create_server_class(
    class_directory: ClassDirectory, gradebook: Gradebook, publisher: PublisherProcess
) -> type[ServerApp]:
    class MarkingServer(ServerApp):
        default_services = ("auth",)  # type: ignore[assignment]

        def find_server_extensions(self) -> None:
            """Load no extension: JupyterLab would run a submission outside the sandbox."""

        def init_webapp(self) -> None:
            self.contents_manager.files_handler_class = None  # it would serve the whole class
            super().init_webapp()

        def load_server_extensions(self) -> None:
            arguments = {
                "class_directory": class_directory,
                "gradebook": gradebook,
                "publisher": publisher,
            }
            prefix = f"{self.base_url}mark"
            routes = [(prefix + path, handler, arguments) for path, handler in ROUTES.items()]
            self.web_app.add_handlers(".*$", routes)

    return MarkingServer
