package commands

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/placeholder"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/sheet"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/shellparse"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/taskfile"
	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

// eachSource is one task for each row of the sheet that --each names.
func (o *submitOptions) eachSource(stdin io.Reader, args []string) source {
	name := inputName(o.each)
	return source{file: name, entries: func(yield func(entry, error) bool) {
		file, err := openInput(o.each, stdin)
		if err != nil {
			yield(entry{}, fmt.Errorf("cannot read the sheet: %w", err))
			return
		}
		defer func() { _ = file.Close() }()
		err = o.readSheet(file, name, args, func(line taskfile.Task) bool { return yield(entry{o.request(line), line.Line}, nil) })
		if err != nil && !errors.Is(err, sheet.ErrStop) {
			yield(entry{}, badFile(name, err))
		}
	}}
}

func (o *submitOptions) readSheet(file io.Reader, name string, args []string, yield func(taskfile.Task) bool) error {
	texts := slices.Clone(args)
	for _, flag := range o.rowFlags {
		texts = append(texts, flag.text)
	}
	var wanted []string
	for _, text := range texts {
		wanted = append(wanted, placeholder.Names(text)...)
	}
	rows, err := sheet.Open(file, name, wanted)
	if err != nil {
		return err
	}
	compiler := &placeholder.Compiler{Columns: rows.Columns}
	form, err := o.newRowForm(compiler, args)
	if err != nil {
		return err
	}
	if len(form.columns) == 0 {
		return fmt.Errorf("no {placeholder} names a column, so all tasks would be the same; the columns on line %d are %.300s",
			rows.HeaderLine, strings.Join(rows.Columns, ", "))
	}

	note := o.cautions.about(name)
	watch := cellWatch{names: rows.Columns, used: form.columns, note: note}
	err = rows.Each(func(line int, cells []string) error {
		if err := watch.look(line, cells); err != nil {
			return err
		}
		made, err := form.fill(cells)
		made.Line = line
		if err == nil && !rows.Bad() && !yield(made) {
			return sheet.ErrStop
		}
		return err
	})
	for _, text := range rows.Notes() {
		note(text)
	}
	if len(compiler.Strays) > 0 {
		note("no column is named so, and these stay as they are: {" + strings.Join(compiler.Strays, "}, {") + "}")
	}
	if name := columnAsVariable(strings.Join(texts, " "), rows.Columns); name != "" {
		note(fmt.Sprintf("${%s} is a shell's variable, and stays as it is; for the cell, write {%[1]s}", name))
	}
	return err
}

var bracedVariable = lazy.Regexp(`\$\{(\w+)\}`)

// columnAsVariable returns the first NAME in a ${NAME} that names a column, and
// that neither the text nor the environment sets. It returns "" if there is none.
func columnAsVariable(text string, columns []string) string {
	for _, match := range bracedVariable().FindAllStringSubmatch(text, -1) {
		name := match[1]
		isSet := os.Getenv(name) != "" || regexp.MustCompile(`\b`+name+`=`).MatchString(text)
		if !isSet && slices.ContainsFunc(columns, func(column string) bool { return sheet.Fold(column) == sheet.Fold(name) }) {
			return name
		}
	}
	return ""
}

// lookalikes are what word processors and web pages put for a space, a quote or a hyphen.
const lookalikes = "\u00a0\u202f\u200b‘’“”–—−"

// cellWatch points out the first of the used cells that may not be what was meant.
type cellWatch struct {
	names []string
	used  []int
	note  func(string)

	sawEmpty, sawLookalike, sawOtherEncoding bool
}

func (w *cellWatch) look(line int, cells []string) error {
	allEmpty := true
	for _, column := range w.used {
		cell := cells[column]
		allEmpty = allEmpty && cell == ""
		if cell == "" && !w.sawEmpty {
			w.sawEmpty = true
			w.note(fmt.Sprintf("line %d is the first with an empty cell, under %s", line, w.names[column]))
		}
		if !w.sawOtherEncoding && !utf8.ValidString(cell) {
			w.sawOtherEncoding = true
			w.note(fmt.Sprintf(`line %d is the first with bytes that are not UTF-8, under %s; they are kept, so unless a file's name has just those bytes, save the sheet as "CSV UTF-8"`, line, w.names[column]))
		}
		if i := strings.IndexAny(cell, lookalikes); i >= 0 && !w.sawLookalike {
			w.sawLookalike = true
			w.note(fmt.Sprintf("line %d has %#U under %s, which is not a plain space, quote or hyphen, and is kept", line, []rune(cell[i:])[0], w.names[column]))
		}
	}
	if allEmpty {
		return errors.New("every cell that a placeholder names is empty; fill them in, or delete the line")
	}
	return nil
}

// rowForm is a task with placeholders, which each row fills in.
type rowForm struct {
	// command is one shell command if isShell, and else a program and its arguments.
	command []placeholder.Template
	isShell bool
	// values holds a template for each of the flags.
	flags  []rowFlag
	values []placeholder.Template
	// columns are those that any placeholder names.
	columns []int
}

func (o *submitOptions) newRowForm(compiler *placeholder.Compiler, args []string) (f rowForm, err error) {
	f = rowForm{isShell: len(args) == 1 && isShellLine(args[0]), flags: o.rowFlags}
	if f.isShell {
		f.command = make([]placeholder.Template, 1)
		f.command[0], err = compiler.Command(strings.Fields(o.shell), args[0])
	} else {
		f.command, err = compiler.Arguments(args)
	}
	if err != nil {
		return f, fmt.Errorf("in the command: %w", err)
	}
	for _, flag := range f.flags {
		value, err := flag.compile(compiler)
		if err != nil {
			return f, fmt.Errorf("in --%s: %w", flag.name, err)
		}
		f.values = append(f.values, value)
	}
	for _, template := range slices.Concat(f.command, f.values) {
		f.columns = append(f.columns, template.Columns()...)
	}
	return f, nil
}

func (f rowForm) fill(cells []string) (made taskfile.Task, err error) {
	words := make([]string, len(f.command))
	for i, template := range f.command {
		if words[i], err = template.Fill(cells); err != nil {
			return made, err
		}
		if len(words[i]) > shellparse.MaxCommand {
			return made, fmt.Errorf("a shell command or an argument may have %d bytes, and this row makes one of %d", shellparse.MaxCommand, len(words[i]))
		}
	}
	if f.isShell {
		made.Shell = words[0]
	} else {
		made.Argv = words
	}
	for i, flag := range f.flags {
		text, err := f.values[i].Fill(cells)
		// An empty cell leaves a flag out. But bsub's words go in pairs, so each must stay.
		if err == nil && (text != "" || flag.name == "bsub-arg") {
			err = made.Set(flag.key(), text)
		}
		if err != nil {
			return made, fmt.Errorf("--%s: %w", flag.name, err)
		}
	}
	return made, nil
}
