"""Starting a request as a job."""

from collections.abc import Callable

from fastapi import Response

from nearkin.api.messages.replies import Answer, json_response
from nearkin.api.messages.resources import Held
from nearkin.api.monitoring.logs import access_fields, request_id, write_line
from nearkin.api.state.job_ids import new_job_id
from nearkin.api.state.runner import Runner
from nearkin.core.work import CancelToken
from nearkin.operations.caller import own_access
from nearkin.operations.context import Context
from nearkin.operations.predict_scope import restricted_error
from nearkin.schemas.base import Reply
from nearkin.store.jobs import JobRecord


async def start_job(
    runner: Runner, held: Held, task: Callable[[Context], Answer], job_id: str | None = None
) -> Response:
    logged = request_id.get()
    access = own_access().copy()  # The request's own is logged while the job runs.
    purges: dict[str, int] = {}

    def run(token: CancelToken) -> Answer:
        known = {name: dataset.purged for name, dataset in runner.catalog.state.datasets.items()}
        try:
            return runner.run_task(task, "job", token, held.ledger, access)
        except Exception as error:
            raise restricted_error(access, error) from None
        finally:
            purges.update({name: known.get(name, 0) for name in access.datasets})
            if runner.settings.access_log:  # Only now are the names in its body known.
                write_line("info", "job", {"request_id": logged, **access_fields(access)})

    def queue(context: Context) -> JobRecord:
        context.catalog.refresh()  # Or the job could start on rows that another server has purged.
        own_id = job_id or new_job_id(context.caller)
        return runner.jobs.start(own_id, run, held, purges)

    return accepted(await runner.read(queue))


def accepted(job: JobRecord) -> Response:
    headers = {"Location": f"/jobs/{job.id}", "Preference-Applied": "respond-async"}
    return json_response(status_of(job), 202, headers)


def status_of(job: JobRecord) -> Reply:
    return {"id": job.id, "state": job.state, "progress": job.progress}
