package lsf

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/jobenv"
	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
	"github.com/lsf-dispatch/lsf-dispatch/internal/survey"
)

// Survey serves the check command of lsf-dispatch. What it returns has an
// internal type, and is of no use to other programs.
func (b *Backend) Survey() any {
	// With one try, a command says why LSF is down instead of waiting for it.
	once := &Backend{user: b.user, self: b.self, sudo: b.sudo, env: submitEnv(b.env, nil), runner: b.runner, logger: b.logger}
	once.site.Store(&site{templates: b.site.Load().templates})
	return surveyor{once}
}

type surveyor struct{ *Backend }

var _ survey.LSF = surveyor{}

func (s surveyor) ask(ctx context.Context, argv ...string) result {
	return s.run(ctx, command{argv: argv})
}

func (s surveyor) Users() (self, owner string) {
	if s.self != "" {
		return s.self, s.user
	}
	self, err := currentUser()
	if err != nil {
		self = fmt.Sprint("user ", os.Getuid())
	}
	return self, s.user
}

func (s surveyor) Find(command string) (file, path string) {
	path = jobenv.Get(s.env, "PATH")
	file, _ = lookPath(path, command) // The only error is that there is none.
	return file, path
}

func (s surveyor) TrySudo(ctx context.Context, command string) error {
	r := s.ask(ctx, slices.Concat(s.sudo, []string{command, "-V"})...)
	var trouble survey.Trouble
	switch said := r.words(); {
	case r.succeeded():
		return nil
	case r.missing(), notFound().MatchString(said):
		trouble = survey.NotFound
	case strings.Contains(said, "unknown user"):
		trouble = survey.UnknownUser
	case brokenClient().MatchString(said):
		trouble = survey.NoEnvironment
	case sudoRefused().MatchString(said), r.err != nil, r.exit == 1 && strings.Contains(said, "sudo:"):
		trouble = survey.NotAllowed
	default:
		return nil // It started, and some versions exit 255 after -V.
	}
	return &survey.Failure{Trouble: trouble, Err: r.failure()}
}

func (s surveyor) CountJobs(ctx context.Context) (int, error) {
	jobs, err := s.List(ctx)
	switch {
	case err == nil:
	case brokenClient().MatchString(err.Error()):
		err = &survey.Failure{Trouble: survey.NoEnvironment, Err: err}
	case usage().MatchString(err.Error()), errors.Is(err, errNoList):
		err = &survey.Failure{Trouble: survey.NoJSON, Err: err}
	}
	return len(jobs), err
}

// Fields lists finished jobs too, if there are no others to show.
func (s surveyor) Fields(ctx context.Context) (survey.Fields, error) {
	jobs, err := s.bjobs(ctx, inspectFields, nil)
	if err == nil && len(jobs) == 0 {
		jobs, err = s.bjobs(ctx, inspectFields, []string{"-a"})
	}
	usable := s.site.Load().fields.usable(inspectFields)
	lacking := slices.DeleteFunc(slices.Clone(inspectFields), func(field string) bool { return slices.Contains(usable, field) })
	return survey.Fields{Lacking: lacking, Proven: len(jobs) > 0}, err
}

var (
	clusterName    = lazy.Regexp(`My cluster name is (\S+)`)
	productLine    = words(`(?m)^.*(LSF.*\d+\.\d+|(volclava|openlava)).*$`)
	administrators = words(`(?m)^\s*(?:LSF )?administrators:(.*)`)
)

func (s surveyor) Identity(ctx context.Context) survey.Identity {
	said := s.ask(ctx, "lsid").stdout
	name, product := clusterName().FindStringSubmatch(said), productLine().FindStringSubmatch(said)
	if name == nil || product == nil {
		return survey.Identity{}
	}
	return survey.Identity{Cluster: name[1], Product: strings.TrimSpace(product[0]), Relative: product[2]}
}

func (s surveyor) Administrators(ctx context.Context) (names []string, told bool) {
	return administratorsIn(s.ask(ctx, "lsclusters", "-l").stdout)
}

func (s surveyor) QueueAdministrators(ctx context.Context) (names []string, told bool) {
	return administratorsIn(s.ask(ctx, "bqueues", "-l").stdout)
}

func administratorsIn(output string) (names []string, told bool) {
	for _, list := range administrators().FindAllStringSubmatch(output, -1) {
		names, told = append(names, strings.Fields(list[1])...), true
	}
	return names, told
}

func (s surveyor) Parameters(ctx context.Context) survey.Parameters {
	said, _ := s.parameters(ctx) // Without them, nothing is told.
	return survey.Parameters{Told: said != "", PerSlot: perSlotIn(said) == PerSlotReservation, DefaultQueues: s.defaultQueues(said)}
}

func (s surveyor) Queues(ctx context.Context) ([]survey.Queue, error) {
	r := s.ask(ctx, "bqueues", "-w")
	at, rows := table(r.stdout, "queue_name", "status")
	if !r.succeeded() || at == nil {
		return nil, r.failure()
	}
	var queues []survey.Queue
	for _, row := range rows {
		if len(row) > slices.Max(at) {
			status := row[at[1]]
			queues = append(queues, survey.Queue{
				Name: row[at[0]], Closed: strings.HasPrefix(status, "Closed"), Inactive: strings.Contains(status, "Inact"),
			})
		}
	}
	return queues, nil
}
