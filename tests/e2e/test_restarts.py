"""Jobs across a stop and a crash of the server."""

import signal
from pathlib import Path

from tests.e2e.helpers import ENDLESS, is_training, submit, watch_until


def restart(server, how):
    assert server.stop(how) == (0 if how == signal.SIGTERM else -how)
    server.start()


def exported(server, model):
    server.run("models", "export", model, "-o", "exported")
    return Path("exported").read_bytes()


def test_after_a_crash_the_running_job_resumes_and_the_queued_one_runs(own_server, photo):
    running = submit(own_server, photo, *ENDLESS)
    queued = submit(own_server, photo, "--steps", 5)
    # Checkpoints are two seconds of training apart.
    watch_until(own_server, running, lambda job: job["trainSeconds"] > 3.5)
    with own_server.spawn("jobs", "watch", queued) as watch:
        assert watch.stdout.readline() == "QUEUED\n"
        restart(own_server, signal.SIGKILL)

        resumed = watch_until(own_server, running, lambda job: job["attempts"] == 2 and is_training(job))
        assert resumed["trainSeconds"] > 1.5
        own_server.run("jobs", "cancel", running)
        assert watch.communicate()[0].splitlines()[-1].startswith("SUCCEEDED: step 5")


def test_a_fit_broken_by_a_stop_and_a_crash_equals_an_unbroken_one(own_server, photo):
    # Seconds' worth of steps on this machine, so that there is time to break in twice.
    steps = 8 * int(own_server.json("fit", photo, "--time", "500ms", "--batch", 1024)["steps"])
    options = ("--steps", steps, "--batch", 1024)

    job_id = submit(own_server, photo, "--name", "broken", *options)
    stopped = watch_until(own_server, job_id, is_training)
    restart(own_server, signal.SIGTERM)
    resumed = watch_until(own_server, job_id, lambda job: job["attempts"] == 2 and is_training(job))
    assert int(resumed["steps"]) >= int(stopped["steps"])
    restart(own_server, signal.SIGKILL)
    job = own_server.json("jobs", "wait", job_id)
    assert (job["attempts"], int(job["steps"])) == (3, steps)

    own_server.run("fit", photo, "--name", "unbroken", *options)
    assert exported(own_server, "broken") == exported(own_server, "unbroken")
