"""The course page's API in the Jupyter server, protected by its token and XSRF check.

Every Jupyter server of this installation loads this module, so it imports the rest on demand.
"""

import asyncio
import os
import sys
from pathlib import Path
from typing import Any

from jupyter_client.kernelspec import NATIVE_KERNEL_NAME
from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import APIHandler
from jupyter_server.serverapp import ServerApp
from jupyter_server.utils import url_path_join
from tornado import web

from d2lmini.common.errors import UserError

INTERPRETER_ATTRIBUTE = "d2lmini_interpreter"  # of a kernel manager: what its kernel runs on


def _run_action(method: str, name: str, root: Path, request: dict[str, Any]) -> Any:
    from d2lmini.student.server.actions import ACTIONS

    if name not in ACTIONS[method]:
        raise web.HTTPError(404)
    return ACTIONS[method][name](root, request)


class CoursePageHandler(APIHandler):
    auth_resource = "contents"

    @web.authenticated
    @authorized
    async def get(self, name: str) -> None:
        await self._respond_with("GET", name, {})

    @web.authenticated
    @authorized
    async def post(self, name: str) -> None:
        await self._respond_with("POST", name, self.get_json_body() or {})

    def write_error(self, status_code: int, **details: Any) -> None:
        error = details.get("exc_info", (None, None))[1]
        if isinstance(error, web.HTTPError) and error.log_message and error.args:
            # APIHandler would send the format string, without its arguments.
            self.finish({"message": error.log_message % error.args})
        else:
            super().write_error(status_code, **details)

    async def _respond_with(self, method: str, name: str, request: dict[str, Any]) -> None:
        root = Path(self.settings["serverapp"].root_dir)
        try:
            if "kernelId" in request and request["kernelId"] in self.kernel_manager:
                kernel = self.kernel_manager.get_kernel(request["kernelId"])
                request["kernelInterpreter"] = getattr(kernel, INTERPRETER_ATTRIBUTE, None)
            self.finish(await asyncio.to_thread(_run_action, method, name, root, request))
        except (UserError, OSError) as error:
            raise web.HTTPError(400, "%s", str(error)) from None
        except web.HTTPError:
            raise
        except Exception as error:
            from d2lmini.grading.logs import report_internal_error

            message = report_internal_error(error, "the course page", [self.token or ""])
            if isinstance(error, KeyError | TypeError):  # also what a malformed request raises
                cause = f"The request cannot be used ({error}). {message}"
                raise web.HTTPError(400, "%s", cause) from None
            raise web.HTTPError(500, "%s", message) from None


def _find_kernel_interpreter(notebook_path: str) -> Path | None:
    from d2lmini.student.server.kernels import find_kernel_interpreter

    return find_kernel_interpreter(Path(notebook_path))


def redirect_kernel(manager: Any) -> Any:
    """Make the kernel `manager` use its lesson's interpreter at each start and restart.

    A kernelspec for each environment would be saved in the notebook, and exist on no other
    machine. Wrapping the instance keeps the user's own manager class and provisioner.
    """
    prepare_start = manager._async_pre_start_kernel

    async def prepare_lesson_start(**options: Any) -> tuple[list[str], dict[str, Any]]:
        command, options = await prepare_start(**options)
        variables = options.get("env") or {}
        notebook_path = variables.get("JPY_SESSION_NAME", "")
        is_default = manager.kernel_name == NATIVE_KERNEL_NAME and "ipykernel_launcher" in command
        if not is_default or not notebook_path.endswith(".ipynb"):
            return command, options
        try:
            interpreter = await asyncio.to_thread(_find_kernel_interpreter, notebook_path)
        except Exception:  # the kernel must start in any case
            manager.log.exception("Cannot find the environment of %s", notebook_path)
            interpreter = None
        setattr(manager, INTERPRETER_ATTRIBUTE, str(interpreter or sys.executable))
        if interpreter and interpreter != Path(sys.executable):
            search_path = os.pathsep.join([str(interpreter.parent), *os.get_exec_path(variables)])
            command = [str(interpreter), *command[1:]]
            options["env"] = {**variables, "PATH": search_path}
        return command, options

    manager._async_pre_start_kernel = prepare_lesson_start
    return manager


def _load_jupyter_server_extension(server: ServerApp) -> None:
    route = url_path_join(server.base_url, "d2lmini", r"([\w-]+)")
    server.web_app.add_handlers(".*$", [(route, CoursePageHandler)])
    create_manager = server.kernel_manager.kernel_manager_factory
    server.kernel_manager.kernel_manager_factory = lambda *args, **options: redirect_kernel(
        create_manager(*args, **options)
    )


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]
