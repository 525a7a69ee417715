"""Creates, waits for, lists and cancels tasks with py-tes 0.4."""
import sys
import time

import requests
import tes

url, token, image, data = sys.argv[1:]
client = tes.HTTPClient(url, token=token, timeout=60)


def same(got, want):
    assert got == want, (got, want)


def shell(script, **more):
    return [tes.Executor(image=image, command=["sh", "-c", script], **more)]


same(client.get_service_info().storage, ["file://" + data])

good = client.create_task(tes.Task(
    name="upper",
    inputs=[tes.Input(path="/in/text", content="hello\n")],
    outputs=[tes.Output(path="/out/text", url="file://" + data + "/text")],
    resources=tes.Resources(cpu_cores=1, ram_gb=0.5),
    executors=shell("tr a-z A-Z", stdin="/in/text", stdout="/out/text"),
))
bad = client.create_task(tes.Task(executors=shell("echo oh no >&2; exit 3")))
# A signal can come twice: from LSF, and passed on by the runner.
slow = client.create_task(tes.Task(executors=shell(
    "trap 'trap \"\" INT TERM; echo signalled; exit' INT TERM; echo started; sleep 600 & wait")))
# A newer client's task, whose fields this one would reject.
newer = requests.post(url + "/v1/tasks", auth=("anyone", token), json={
    "executors": [{"image": image, "command": ["false"], "ignore_error": True}],
    "inputs": [{"path": "/in", "content": "x", "streamable": True}],
    "outputs": [{"path": "/out/*", "path_prefix": "/out", "url": data}],
    "resources": {"backend_parameters": {"time_limit": "1h"}, "backend_parameters_strict": True},
}).json()["id"]

same(client.wait(good, timeout=240).state, "COMPLETE")
same(open(data + "/text").read(), "HELLO\n")
same(client.get_task(good, "BASIC").logs[0].outputs[0].size_bytes, 6)
same(client.wait(newer, timeout=240).state, "COMPLETE")
same(client.wait(bad, timeout=240).state, "EXECUTOR_ERROR")
log = client.get_task(bad, "FULL").logs[0]
same((log.logs[0].exit_code, log.logs[0].stderr), (3, "oh no\n"))
assert "exited with code 3" in log.system_logs[0], log

while "started" not in requests.get(f"{url}/queue/v1/tasks/{slow}/output", auth=("", token)).text:
    same(client.get_task(slow, "MINIMAL").state, "RUNNING")
    time.sleep(0.2)
client.cancel_task(slow)
same(client.wait(slow, timeout=240).state, "CANCELED")
same(client.get_task(slow, "FULL").logs[0].logs[0].stdout, "started\nsignalled\n")

client = tes.HTTPClient(url, user="anyone", password=token, timeout=60)
for view in "MINIMAL", "BASIC", "FULL":
    first = client.list_tasks(view, page_size=3)
    rest = client.list_tasks(view, page_size=3, page_token=first.next_page_token)
    same([t.id for t in first.tasks + rest.tasks], [newer, slow, bad, good])
    same(rest.next_page_token, None)
print("ok")
