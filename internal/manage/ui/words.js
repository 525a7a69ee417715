// Turns values into words for people.

// Short titles of the reasons. The service sends the full sentence with each container.
export const reasonTitles = {
  in_line: "In line",
  dependency: "Waiting for other tasks",
  named_limit: "At a limit on tasks",
  on_hold: "On hold",
  paused: "Paused",
  pending_limit: "At the limit on pending jobs",
  job_limit: "At the limit on jobs",
  rate_limit: "At the limit on submissions",
  supervisor_limit: "At the limit on supervisors",
  backing_off: "Backing off",
  earlier_job: "An earlier job may be alive",
  submitting: "Being submitted",
  seeking_job: "Looking for its job",
  held_by_another: "Held by someone else",
  scheduler_down: "The scheduler is down",
  upstream_down: "The upstream is down",
  try_later: "No jobs are taken for now",
  site_fault: "A site setting is wrong",
  jobs_dying: "Jobs die before they start",
  jobs_vanished: "Many jobs have vanished",
  rival_dispatcher: "Another dispatcher is at work",
  other_submit_user: "Job of another user",
  submitted: "Just submitted",
  cluster_busy: "The cluster is busy",
  scheduler_limit: "At a scheduler limit",
  scheduler_condition: "A scheduler condition is unmet",
  hosts_down: "Hosts are out of service",
  job_held: "The job is held",
  no_suitable_host: "No suitable host",
  supervisor_deadlock: "Supervisors fill every slot",
  pending: "Pending for another reason",
  starting: "Starting",
  running: "Running",
  suspended: "Suspended",
  host_unreachable: "Its host is unreachable",
  not_wanted: "No longer wanted",
  leftover_job: "Leftover job",
  stuck_job: "Stuck job",
  duplicate_job: "Duplicate job",
  withdrawn: "Job taken back",
  not_found: "Not found upstream",
  job_ended: "Its job ended",
  unrunnable: "Can never run",
  refused: "Refused by the scheduler",
  too_big: "Too big for any host",
  cannot_start: "Cannot start as submitted",
  pending_too_long: "Pending too long",
  operator: "Cancelled by an operator",
  complete: "Complete",
  cancelled: "Cancelled",
};

export const reasonTitle = (reason) => reasonTitles[reason] ?? sentence(reason.replaceAll("_", " "));

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const number = (n) => n.toLocaleString("en");

export const counted = (n, unit) => `${number(n)} ${unit}${n === 1 ? "" : "s"}`;

export const listed = (...parts) => parts.filter(Boolean).join(", ");

export const describeSize = ({ cpus, memory, scratch, gpus } = {}) => listed(
  cpus > 0 && counted(cpus, "CPU"), memory > 0 && `${bytes(memory)} memory`,
  scratch > 0 && `${bytes(scratch)} scratch`, gpus > 0 && counted(gpus, "GPU"),
);

export function duration(ms) {
  const s = Math.floor(ms / 1000), m = Math.floor(s / 60), h = Math.floor(m / 60);
  if (s < 60) return `${s}s`;
  if (m < 60) return `${m}m ${s % 60}s`;
  if (h < 48) return `${h}h ${m % 60}m`;
  return `${Math.floor(h / 24)}d ${h % 24}h`;
}

export function bytes(n) {
  const power = Math.min(5, Math.floor(Math.log2(n) / 10));
  return `${Number((n / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
}

export const clock = (time, seconds = true) =>
  new Date(time).toLocaleTimeString([], { hour: "2-digit", minute: "2-digit", second: seconds ? "2-digit" : undefined, hourCycle: "h23" });

// moment is the time of day, with the date unless it is today's.
export function moment(time) {
  const date = new Date(time);
  if (date.toDateString() === new Date().toDateString()) return clock(date);
  return `${date.toLocaleDateString([], { month: "short", day: "numeric" })} ${clock(date)}`;
}
