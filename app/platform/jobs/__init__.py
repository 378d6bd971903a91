"""Durable background work. This is the only package that knows the job engine.

    @job_handler("campaign")                        # app.platform.jobs.handlers
    def plan_campaign(runtime: Runtime, campaign_id: str, progress: Progress) -> None:
        progress(0.5)                               # raises once the job is cancelled
        with runtime.database.write() as session:
            progress.finish(session)                # the result and `ready` commit together
            ...

    with runtime.database.write() as session:       # the row and its job commit together
        job = enqueue_job(runtime, session, kind="campaign", resource_id=campaign_id)
        session.add(Campaign(id=campaign_id, job_id=job.id))

A resource's table points to `jobs.id`, and its answer extends `JobState` (`jobs.schemas`). Its
route ends with `answer_when_done` (`web.waiting`). A worker knows the handlers and `@periodic`
tasks of the modules that `app.api.background` lists.
"""
