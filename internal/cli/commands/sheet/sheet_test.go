package sheet

import (
	"encoding/csv"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/textfile"
)

func Test(t *testing.T) { check.TestingT(t) }

type Suite struct{}

var _ = check.Suite(&Suite{})

// read returns the folded header and then the rows.
func read(text, name string, wanted ...string) (rows [][]string, notes []string, err error) {
	s, err := Open(strings.NewReader(text), name, wanted)
	if err != nil {
		return nil, nil, err
	}
	rows = [][]string{nil}
	for _, column := range s.Columns {
		rows[0] = append(rows[0], Fold(column))
	}
	err = s.Each(func(_ int, cells []string) error {
		rows = append(rows, cells)
		return nil
	})
	return rows, s.Notes(), err
}

func (*Suite) TestSheetsAsPeopleSaveThem(c *check.C) {
	const (
		head  = "sample,fastq_1,note\n"
		first = "é1,007,\"a, b; c|d \"\"e\"\"\nf \"\n"
		last  = "s2,5\"x,\n"
		clean = head + first + last
	)
	want := [][]string{{"sample", "fastq_1", "note"}, {"é1", "007", "a, b; c|d \"e\"\nf "}, {"s2", `5"x`, ""}}
	separated := func(sep string) string { return strings.NewReplacer(", ", ", ", ",", sep).Replace(clean) }
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(separated("\t"), "\n", "\r\n"))
	c.Assert(err, check.IsNil)
	for name, text := range map[string]string{
		"clean":              clean,
		"tabs":               separated("\t"),
		"semicolons":         separated(";"),
		"bars":               separated("|"),
		"padded":             separated(" ,\u00a0"),
		"aligned":            strings.ReplaceAll(separated("   "), "x   \n", "x \"\"  \n"),
		"BOM":                "\ufeff" + clean,
		"BOM and quotes":     "\ufeff\"sample\",\"fastq_1\",\"note\"\n" + first + last,
		"Excel's Unicode":    utf16,
		"CRLF":               strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":                 strings.ReplaceAll(clean, "\n", "\r"),
		"no last newline":    strings.TrimSpace(clean),
		"sep=":               "sep=;\n" + separated(";"),
		"title":              "Run 7: sample list, \"final\n\n" + clean,
		"title of commas":    "a,b,c,d,e\n" + separated("\t"),
		"title like a name":  "Sample,,\n,,\n" + clean,
		"Illumina":           "[Header]\nDate,2024-01-02\n[Data]\n" + clean,
		"comments":           "# sample,fastq_1,note\n" + head + first + "# it's \"late\n" + last,
		"# before header":    "#" + clean,
		"empty rows":         "\n" + head + ",,\n" + first + "  \n\n" + last + " , ,,,\n",
		"header's case":      " SAMPLE ,Fastq 1\u00a0,Note\n" + first + last,
		"header wrapped":     "sample,\"fastq\n1\",note\n" + first + last,
		"trailing separator": "sample,fastq_1,note,\n" + first + "s2,5\"x,,,\n",
		"Markdown":           "```csv\n" + head + "---|---|---\n" + first + last + "```\n",
	} {
		for _, wanted := range [][]string{{"sample"}, {"fastq_1", "sample", "print $1"}} {
			rows, _, err := read(text, "s.csv", wanted...)
			c.Check(err, check.IsNil, check.Commentf(name))
			c.Check(rows, check.DeepEquals, want, check.Commentf(name))
		}
	}
}

func (*Suite) TestOneColumn(c *check.C) {
	rows, _, err := read("My sample list\nsample\na b;c\n\"d,e\"\nTotal\n", "-", "sample")
	c.Check(err, check.IsNil)
	c.Check(rows, check.DeepEquals, [][]string{{"sample"}, {"a b;c"}, {"d,e"}, {"Total"}})
	rows, _, err = read("sample\nd,e\n", "S.TSV", "sample")
	c.Check(err, check.IsNil)
	c.Check(rows, check.DeepEquals, [][]string{{"sample"}, {"d,e"}})
}

func (*Suite) TestWordsAreNotTakenForColumns(c *check.C) {
	for _, text := range []string{"Sample ID,reads\na b,1\n", "Sample ID\treads\na b\t1\n", "Sample sheet\nSample ID,reads\na b,1\n"} {
		rows, _, err := read(text, "", "sample")
		c.Check(err, check.IsNil)
		c.Check(rows, check.DeepEquals, [][]string{{"sample_id", "reads"}, {"a b", "1"}})
	}
	rows, _, err := read("Cohort A, March\nsample,reads\na,1\n", "", "sample")
	c.Check(err, check.IsNil)
	c.Check(rows, check.HasLen, 2)
}

func (*Suite) TestWhatIsSetAsideIsNoted(c *check.C) {
	_, notes, err := read("# c\nTitle\na,b\n1,2\n3 ,4\n", "", "a")
	c.Check(err, check.IsNil)
	c.Check(strings.Join(notes, "\n"), check.Matches, "line 3 is the header, so the text above it, from line 2, .*\nspaces round a cell are dropped, as on line 5.*")
	_, notes, err = read("a,,b\n1,,2\n3,x,4\n", "", "a")
	c.Check(err, check.IsNil)
	c.Check(strings.Join(notes, "\n"), check.Matches, "line 3 has text in a column with no name.*")
	_, notes, err = read("\"\",a,b,,\n1,x,y,,\n", "", "a") // As R writes the names of rows.
	c.Check(err, check.IsNil)
	c.Check(notes, check.HasLen, 0)
	_, notes, _ = read("sep=,\n# c\n,\na,b\n\"3 \",4\n", "", "a")
	c.Check(notes, check.HasLen, 0)
}

func (*Suite) TestAmbiguousSheetsNameTheCause(c *check.C) {
	for text, want := range map[string]string{
		"":                          `it has no header.*`,
		"a,b\n1,2,3\n4,5\n6\n":      "line 2: it has 3 cells, and the header on line 1 has 2; .* comma\nline 4: it has only 1 of the 2 cells.*",
		"a,f,\nX,B,C.fq\n":          `line 2: "C.fq" is in column 3, which has no name on line 1.*`,
		"a\n1,2\n":                  `line 2: it has 2 cells.*`,
		"a\tb\n1,2\n":               `line 2: it has only 1 .* tab too`,
		"a,b\n\"1\n\",2\n3,\"4\n5,": `line 4: a cell opens a " that never closes.*`,
		"a,b\n\"1\"x,2\n":           `line 2: "x" follows the closing quote of cell 1.*`,
		"a,b\n#1,2\n":               `line 2: cannot tell whether # starts a comment or a cell.*`,
		"a,b\n1,2\n\ufeffB,A\n":     `line 3: it repeats the header.*`,
		"a,b,c\n1,2,x\nTotal,2,\n":  `line 3: "Total" seems to start a row of totals.*`,
		"a,b;a\n":                   `line 1: cannot tell whether a comma or a semicolon parts the columns.*`,
		"a,b,c\n,(GB),-\nx,1,2\n":   `line 2: it seems to hold the columns' units.*`,
		"id,kind\n1,b\n2,a\n3,c\n":  `line 1: it has as many cells as line 3, which a placeholder names.*: id,kind`,
		"PK\x03\x04\x00":            `line 1: a NUL byte.*`,

		"a,b\n" + strings.Repeat("1\n", 50):                         "(line .*\n){10}and more after these",
		"a,b\n" + strings.Repeat(",", MaxColumns):                   `line 2: a row may have 16384 cells`,
		"a\n\"" + strings.Repeat("x\n", textfile.MaxLine/2+1) + `"`: `line 2: a cell opens a " that never closes.*(?s).*`,
	} {
		_, _, err := read(text, "", "a")
		c.Check(err, check.ErrorMatches, want, check.Commentf("%.40q", text))
	}
	_, _, err := read("a,b\n\"#1\",2\n\"Total\",3\ntotal,RNA\n", "", "a")
	c.Check(err, check.IsNil)
	_, _, err = read("PK", "s.xlsx", "a")
	c.Check(err, check.ErrorMatches, "a workbook cannot be read; save its sheet as CSV")
}

func (*Suite) TestRowsComeBeforeTheFileEnds(c *check.C) {
	file := strings.NewReader("a\n" + strings.Repeat("1\n", MaxRows+1))
	s, err := Open(file, "", []string{"a"})
	c.Assert(err, check.IsNil)
	c.Check(s.Each(func(int, []string) error { return ErrStop }), check.Equals, ErrStop)
	c.Check(file.Len() > MaxRows, check.Equals, true)

	s, err = Open(strings.NewReader("a\n"+strings.Repeat("1\n", MaxRows+1)), "", []string{"a"})
	c.Assert(err, check.IsNil)
	c.Check(s.Each(func(line int, _ []string) error {
		if line == 3 {
			return errors.New("bad")
		}
		return nil
	}), check.ErrorMatches, fmt.Sprintf("line 3: bad\nline %d: a sheet may have 1000000 rows; split it", MaxRows+2))
}

func FuzzSheet(f *testing.F) {
	for _, seed := range []string{"t\n\na;b\r\n\"1\"\"\n\";2\n", "\xff\xfea\x00", "a b\n#1  2\n", "|a|b|\n|---|---|\n|1|2|"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		rows, _, _ := read(text, "", "a", "b")
		for _, row := range rows {
			if len(row) != len(rows[0]) {
				t.Errorf("row %q under the header %q", row, rows[0])
			}
		}
	})
}

// FuzzCells checks that what package csv writes is read back as it was.
func FuzzCells(f *testing.F) {
	f.Add(uint8(0), "a,\"b\"\nc", " d\re")
	f.Fuzz(func(t *testing.T, n uint8, first, second string) {
		// Nothing tells these from the marks of how a file was saved.
		both := first + second
		if strings.ContainsAny(both, "\x00\x1a\ufeff") || strings.Contains(both, "\r\n") || len(both) > 1000 {
			t.Skip()
		}
		want := [][]string{{"id", "first", "second"}, {"1", first + ".", second + "."}}
		var text strings.Builder
		w := csv.NewWriter(&text)
		w.Comma = rune(",\t;|"[n%4])
		if err := w.WriteAll(want); err != nil {
			t.Fatal(err)
		}
		if got, _, err := read(text.String(), "", want[0]...); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q gave %q, %v", &text, got, err)
		}
	})
}
