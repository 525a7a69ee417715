"""A Toil workflow whose jobs hand files to each other through the job store."""
import toil
from toil.common import Toil
from toil.job import Job


def square(job, n):
    with job.fileStore.writeGlobalFileStream() as (stream, file_id):
        stream.write(b"%d" % (n * n))
    return file_id


def gather(job, file_ids):
    return " ".join(open(job.fileStore.readGlobalFile(i)).read() for i in file_ids)


def scatter(job):
    file_ids = [job.addChildJobFn(square, n).rv() for n in (2, 3)]
    return job.addFollowOnJobFn(gather, file_ids).rv()


if __name__ == "__main__":
    # The image is a file, so there is no registry to ask about it.
    toil.checkDockerImageExists = lambda appliance: appliance
    with Toil(Job.Runner.getDefaultArgumentParser().parse_args()) as workflow:
        print("squares:", workflow.start(Job.wrapJobFn(scatter)))
