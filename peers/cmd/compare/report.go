package main

import (
	"fmt"
	"strings"
)

func (b *bench) printf(format string, args ...any) { fmt.Fprintf(b.out, format, args...) }

func (b *bench) say(format string, args ...any) { b.printf("\n"+format+"\n", args...) }

// head starts a table.
func (b *bench) head(columns ...string) {
	b.printf("\n")
	b.row(columns...)
	b.printf("|%s\n", strings.Repeat("---|", len(columns)))
}

func (b *bench) row(cells ...string) { b.printf("| %s |\n", strings.Join(cells, " | ")) }

// scores prints a table in which the first score is payonce's.
func (b *bench) scores(title string, scores []score) {
	b.head(title, "Time", "A second", "Allocations", "Bytes", "Time ÷ payonce's")
	for _, s := range scores {
		b.row(s.name, duration(s.ns), whole(1e9/s.ns), whole(s.allocs), whole(s.size), times(s.ns/scores[0].ns))
	}
}

// A target is a figure beside what it should be.
type target struct{ name, measured, needed, met string }

func judge(name, measured, needed string, met bool) target {
	if met {
		return target{name, measured, needed, "yes"}
	}
	return target{name, measured, needed, "**no**"}
}

// speedUp is the target that ours is so many times as fast as theirs.
func speedUp(name string, ours, theirs, needed float64) target {
	return judge(name, times(theirs/ours), "at least "+times(needed), theirs/ours >= needed)
}

// share is the target that ours reaches a share of the floor's rate.
func share(name string, ours, floor, needed float64) target {
	return judge(name, percent(floor/ours), "at least "+percent(needed), floor/ours >= needed)
}

func (b *bench) targets(targets ...target) {
	b.head("Target", "Measured", "Needed", "Met")
	for _, t := range targets {
		b.row(t.name, t.measured, t.needed, t.met)
	}
}

func whole(n float64) string       { return fmt.Sprintf("%.0f", n) }
func times(ratio float64) string   { return fmt.Sprintf("%.2fx", ratio) }
func percent(ratio float64) string { return fmt.Sprintf("%.1f%%", 100*ratio) }
func mebibytes(n uint64) string    { return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20)) }

func duration(ns float64) string {
	switch {
	case ns >= 1e9:
		return fmt.Sprintf("%.2f s", ns/1e9)
	case ns >= 1e6:
		return fmt.Sprintf("%.1f ms", ns/1e6)
	case ns >= 1e4:
		return fmt.Sprintf("%.1f µs", ns/1e3)
	}
	return fmt.Sprintf("%.2f µs", ns/1e3)
}
