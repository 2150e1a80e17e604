"""Jobs, health, metrics and the Open Inference Protocol."""

from typing import Any

from ..session import Progress, Reply, once, segment
from .base import RouteGroup


def _v2_path(name: str, version: int | None, rest: str = "") -> str:
    revision = "" if version is None else f"/versions/{segment(str(version))}"
    return f"/v2/models/{segment(name)}{revision}{rest}"


class ServerRoutes(RouteGroup):
    async def start_job(self, /, route: str, **fields: Any) -> Reply:
        """Start a JSON route, such as `tune` or `plots/roc`, as a job, and do not wait for it."""
        path = "".join(f"/{segment(part)}" for part in route.strip("/").split("/"))
        request = await self._json(fields)
        request["headers"] = request["headers"] | once()
        return await self._session.read(await self._session.start("POST", path, **request))

    async def job(self, id: str) -> Reply:
        """Return a job's state and progress, and at the end its result or error."""
        return await self._get(f"/jobs/{segment(id)}")

    async def job_result(self, id: str, *, progress: Progress | None = None) -> Reply | bytes:
        """Wait for a job. Return its reply, or its bytes if it is a file."""
        response = await self._session.follow(f"/jobs/{segment(id)}", progress)
        is_json = response.headers.get("content-type", "").startswith("application/json")
        return await self._session.read(response) if is_json else response.content

    async def cancel_job(self, id: str) -> Reply:
        """Cancel a job. One that has ended is not changed."""
        return await self._session.read(await self._session.send("DELETE", f"/jobs/{segment(id)}"))

    async def live(self, *, v2: bool = False) -> Reply:
        """Raise unless the server runs. `v2` asks by the inference protocol's route."""
        return await self._get("/v2/health/live" if v2 else "/health/live")

    async def ready(self, *, v2: bool = False) -> Reply:
        """Raise unless the server can work. `v2` asks by the inference protocol's route."""
        return await self._get("/v2/health/ready" if v2 else "/health/ready")

    async def metrics(self) -> str:
        """Return the server's metrics, in the Prometheus format."""
        return (await self._session.send("GET", "/metrics")).text

    async def server_metadata(self) -> Reply:
        """Return the server's name, release and extensions of the inference protocol."""
        return await self._get("/v2")

    async def model_metadata(self, name: str, *, version: int | None = None) -> Reply:
        """Describe a stored model's input and output tensors."""
        return await self._get(_v2_path(name, version))

    async def model_ready(self, name: str, *, version: int | None = None) -> Reply:
        """Raise unless a stored model can predict."""
        return await self._get(_v2_path(name, version, "/ready"))

    async def infer(
        self,
        /,
        name: str,
        inputs: Any,
        *,
        version: int | None = None,
        progress: Progress | None = None,
        **fields: Any,
    ) -> Reply:
        """Predict from the JSON tensors of the inference protocol."""
        path = _v2_path(name, version, "/infer")
        return await self._compute(path, progress, fields | {"inputs": inputs})
