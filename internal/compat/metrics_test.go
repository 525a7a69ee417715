package compat

import (
	"fmt"
	"go/ast"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
)

func metrics(t *tree, f *facts) error {
	for _, s := range t.sources {
		if s.name != "dispatch" {
			f.addDeclaredMetrics(s)
		}
	}
	return f.addCoreMetrics(nil)
}

// addCoreMetrics gathers what a dispatcher registers, with any extra labels.
func (f *facts) addCoreMetrics(extra prometheus.Labels) error {
	registry := prometheus.NewRegistry()
	dispatch.New(dispatch.Options{Registry: eager{prometheus.WrapRegistererWith(extra, registry)}})
	families, err := registry.Gather()
	for _, family := range families {
		for _, series := range family.GetMetric() {
			var labels []string
			for _, label := range series.GetLabel() {
				labels = append(labels, label.GetName())
				if label.GetValue() != "" {
					f.addf("%s{%s=%q}", family.GetName(), label.GetName(), label.GetValue())
				}
			}
			f.addMetric(family.GetName(), family.GetType().String(), labels)
		}
	}
	return err
}

// eager gives each vector of histograms a series, without which it is not gathered.
type eager struct{ prometheus.Registerer }

func (e eager) MustRegister(collectors ...prometheus.Collector) {
	for _, collector := range collectors {
		if vector, ok := collector.(*prometheus.HistogramVec); ok {
			vector.WithLabelValues("")
		}
	}
	e.Registerer.MustRegister(collectors...)
}

// addDeclaredMetrics reads calls such as NewGaugeVec(GaugeOpts{...}, labels).
func (f *facts) addDeclaredMetrics(s *source) {
	s.walk(func(_ string, n ast.Node) {
		call, ok := n.(*ast.CallExpr)
		if !ok || len(call.Args) == 0 {
			return
		}
		_, options, _ := strings.Cut(fmt.Sprint(s.info.TypeOf(call.Args[0])), "client_golang/prometheus.")
		kind, ok := strings.CutSuffix(options, "Opts")
		if !ok {
			return
		}
		var name string
		var labels []string
		for n := range ast.Preorder(call) {
			switch n := n.(type) {
			case *ast.KeyValueExpr:
				if key, ok := n.Key.(*ast.Ident); ok && key.Name == "Name" {
					name = s.text(n.Value)
				}
				labels = append(labels, s.text(n.Key))
			case *ast.CompositeLit:
				for _, element := range n.Elts {
					labels = append(labels, s.text(element))
				}
			}
		}
		f.addMetric(name, kind, slices.DeleteFunc(labels, func(label string) bool { return label == "" }))
	})
}

func (f *facts) addMetric(name, kind string, labels []string) {
	slices.Sort(labels)
	f.addf("%s: %s{%s}", name, strings.ToLower(kind), strings.Join(labels, ","))
}
