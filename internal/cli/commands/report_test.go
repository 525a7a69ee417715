package commands

import (
	"encoding/csv"
	"strings"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
)

type ReportSuite struct{}

var _ = check.Suite(&ReportSuite{})

func (*ReportSuite) TestNoKindBecomesAFormula(c *check.C) {
	for kind, want := range map[string]string{
		"align": "align", "a-b=c": "a-b=c", `say "a", b`: `say "a", b`,
		"=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@SUM(A1)": "'@SUM(A1)", " =1": "' =1", "＝1": "'＝1",
		"a;=1;-2": "a;'=1;'-2", `a;"=1"`: `a;'"=1"`, "\t=1": `\t=1`, "a\r=1": `a\r=1`,
	} {
		var out strings.Builder
		c.Assert(writeUsageCSV(&out, []task.Usage{{Kind: kind}}), check.IsNil)
		rows, err := csv.NewReader(strings.NewReader(out.String())).ReadAll()
		c.Assert(err, check.IsNil)
		c.Check(rows[1][0], check.Equals, want)
	}
}

func (*ReportSuite) TestAdviceReadsBackAsItself(c *check.C) {
	for _, bytes := range []int64{128 << 20, 1 << 30, 3 << 29, 2000 << 30} {
		got, err := units.ParseSize(memoryArgument(bytes))
		c.Check([]any{got, err}, check.DeepEquals, []any{bytes, nil})
	}
	for _, seconds := range []task.Seconds{300, 3600, 5400, 49 * 3600} {
		got, err := units.ParseDuration(timeArgument(seconds))
		c.Check([]any{got, err}, check.DeepEquals, []any{seconds.Duration(), nil})
	}
}
