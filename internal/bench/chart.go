package main

import (
	"fmt"
	"math"
	"strings"

	"github.com/dustin/go-humanize"
)

// A panel plots series against the number of jobs. Both axes are logarithmic,
// so a cost in proportion to that number is a straight line.
type panel struct {
	title  string
	unit   unit
	series []series
}

type series struct {
	name string
	of   func(cost) float64
	// reference marks what the dispatcher is compared with.
	reference bool
}

var panels = []panel{
	{"CPU a poll", seconds, []series{
		{"dispatcher", func(c cost) float64 { return c.cpu }, false},
		{"decoding the bjobs output", func(c cost) float64 { return c.decoding }, true},
	}},
	{"Resident memory, at most", bytes, []series{
		{"dispatcher", func(c cost) float64 { return c.peak }, false},
		{"1.5 kB a job", func(c cost) float64 { return 1500 * float64(c.jobs) }, true},
	}},
}

// The size of a panel, and the edges of its plot.
const (
	panelWidth, panelHeight  = 420, 320
	left, right, top, bottom = 62, 385, 44, 270
)

// chart draws cost against size, as SVG.
func chart(curve []cost) string {
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12" fill="#333">
<title>CPU and memory against the number of jobs in LSF</title>
<rect width="100%%" height="100%%" fill="#fff"/>
`, len(panels)*panelWidth, panelHeight)
	for i, p := range panels {
		fmt.Fprintf(&svg, "<g transform=\"translate(%d)\">\n%s</g>\n", i*panelWidth, p.draw(curve))
	}
	return svg.String() + "</svg>\n"
}

func (p panel) draw(curve []cost) string {
	var svg strings.Builder
	put := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	low, high := p.decades(curve)
	fewest, most := float64(curve[0].jobs), float64(curve[len(curve)-1].jobs)
	x := func(c cost) float64 {
		return left + (right-left)*math.Log(float64(c.jobs)/fewest)/math.Log(most/fewest)
	}
	y := func(v float64) float64 { return bottom - (bottom-top)*(max(math.Log10(v), low)-low)/(high-low) }

	put(`<text x="%d" y="24" font-size="14" font-weight="bold">%s</text>`, left, p.title)
	put(`<text x="%d" y="%d" text-anchor="middle">jobs in LSF</text>`, (left+right)/2, bottom+38)
	for decade := low; decade <= high; decade++ {
		v := math.Pow(10, decade)
		put(`<path d="M%d %.1fH%d" stroke="#ddd"/><text x="%d" y="%.1f" text-anchor="end">%s</text>`, left, y(v), right, left-10, y(v)+4, p.unit(v))
	}
	for _, c := range curve {
		put(`<text x="%.1f" y="%d" text-anchor="middle">%s</text>`, x(c), bottom+20, humanize.Comma(int64(c.jobs)))
	}
	for i, s := range p.series {
		color, dashes, points := "#1663b5", "none", ""
		if s.reference {
			color, dashes = "#777", "5 4"
		}
		for _, c := range curve {
			points += fmt.Sprintf(" %.1f,%.1f", x(c), y(s.of(c)))
			put(`<circle cx="%.1f" cy="%.1f" r="3" fill="%s"/>`, x(c), y(s.of(c)), color)
		}
		legend := top + 14 + 16*i
		put(`<path d="M%s M%d %dh24" fill="none" stroke="%s" stroke-width="2" stroke-dasharray="%s"/>`, points, left+6, legend, color, dashes)
		put(`<text x="%d" y="%d">%s</text>`, left+36, legend+4, s.name)
	}
	return svg.String()
}

// decades returns the powers of ten between which all values lie.
func (p panel) decades(curve []cost) (low, high float64) {
	low, high = math.Inf(1), math.Inf(-1)
	for _, s := range p.series {
		for _, c := range curve {
			if v := s.of(c); v > 0 {
				low, high = min(low, math.Floor(math.Log10(v))), max(high, math.Floor(math.Log10(v))+1)
			}
		}
	}
	return low, high
}
