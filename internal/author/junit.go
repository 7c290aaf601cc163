package author

import (
	"encoding/xml"
	"fmt"
	"slices"
	"strings"
	"time"
)

type junitTotals struct {
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
	Time     string `xml:"time,attr"`

	elapsed time.Duration
}

type junitReport struct {
	XMLName xml.Name `xml:"testsuites"`
	junitTotals
	Suites []*junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name string `xml:"name,attr"`
	junitTotals
	Cases []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string      `xml:"name,attr"`
	Class   string      `xml:"classname,attr"`
	File    string      `xml:"file,attr,omitempty"`
	Line    int         `xml:"line,attr,omitempty"`
	Time    string      `xml:"time,attr"`
	Failure *junitFault `xml:"failure"`
	Error   *junitFault `xml:"error"`
	Output  string      `xml:"system-out,omitempty"`
}

type junitFault struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// JUnit writes results as JUnit XML, a suite for each file. An error that stopped the run
// becomes a case too, so that a report is never green when the run was not.
func JUnit(results []Result, stopped error) ([]byte, error) {
	var report junitReport
	for _, result := range results {
		entry := junitCase{
			Name: result.Name, Class: result.File, File: result.File, Line: result.Line,
			Output: strings.Join(slices.Concat(result.Logs, []string{fmt.Sprint("fuel ", result.Fuel)}), "\n"),
		}
		if !result.Passed() {
			entry.Failure = newJUnitFault(strings.Join(result.Differences, "\n"))
		}
		report.add(entry, result.Elapsed)
	}
	if stopped != nil {
		report.add(junitCase{Name: "run", Class: "agent test", Error: newJUnitFault(masked(stopped.Error()))}, 0)
	}
	text, err := xml.MarshalIndent(report, "", "  ")
	return slices.Concat([]byte(xml.Header), text, []byte("\n")), err
}

func newJUnitFault(text string) *junitFault {
	first, _, _ := strings.Cut(text, "\n")
	return &junitFault{Message: first, Text: text}
}

func (r *junitReport) add(entry junitCase, elapsed time.Duration) {
	seconds := func(d time.Duration) string { return fmt.Sprintf("%.3f", d.Seconds()) }
	if len(r.Suites) == 0 || r.Suites[len(r.Suites)-1].Name != entry.Class {
		r.Suites = append(r.Suites, &junitSuite{Name: entry.Class})
	}
	suite := r.Suites[len(r.Suites)-1]
	entry.Time = seconds(elapsed)
	suite.Cases = append(suite.Cases, entry)
	for _, totals := range []*junitTotals{&r.junitTotals, &suite.junitTotals} {
		totals.Tests++
		totals.elapsed += elapsed
		totals.Time = seconds(totals.elapsed)
		if entry.Failure != nil {
			totals.Failures++
		}
		if entry.Error != nil {
			totals.Errors++
		}
	}
}
