package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// maxGoRounds is enough for the main module's benchmarks, which take turns with their floors by themselves.
const maxGoRounds = 3

func (b *bench) stores(ctx context.Context) error {
	results, err := b.goTest(ctx, "^Benchmark(Postgres|Redis)$", "2000x", min(b.rounds, maxGoRounds), "./idempotency/...")
	var targets []target
	for _, r := range results {
		if ratio, ok := r.median("of-floor"); ok {
			targets = append(targets, share(r.name+": of the bare rate", 1, ratio, 0.8))
		}
	}
	if targets != nil {
		b.targets(targets...)
	}
	return err
}

func (b *bench) orders(ctx context.Context) error {
	_, err := b.goTest(ctx, ".", "1s", 1, "./orders/...")
	return err
}

func (b *bench) scale(ctx context.Context) error {
	_, err := b.goTest(ctx, "^BenchmarkKeys$", "1000x", min(b.rounds, maxGoRounds), "./idempotency/...")
	return err
}

// A benchmark is the figures of one Go benchmark, by unit, from all of its runs.
type benchmark struct {
	name    string
	units   []string
	figures map[string][]float64
}

func (r *benchmark) median(unit string) (float64, bool) {
	if len(r.figures[unit]) == 0 {
		return 0, false
	}
	return median(r.figures[unit], func(f float64) float64 { return f }), true
}

// goTest runs benchmarks of the main module, and prints their medians.
func (b *bench) goTest(ctx context.Context, pattern, benchtime string, count int, packages string) ([]*benchmark, error) {
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/payonce/payonce").Output()
	if err != nil {
		return nil, fmt.Errorf("run this group from the folder peers: %w", err)
	}
	args := []string{"test", "-p", "1", "-timeout", "2h", "-run", "^$", "-bench", pattern, "-benchtime", benchtime, "-count", strconv.Itoa(count), packages}
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir, cmd.Stderr = strings.TrimSpace(string(root)), os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("go test: %w\n%s", err, out)
	}
	b.say("From `go %s`.", strings.Join(args, " "))
	for _, variable := range []string{"PAYONCE_TEST_POSTGRES", "PAYONCE_TEST_REDIS"} {
		if os.Getenv(variable) == "" {
			b.say("%s is not set, so whatever needs it is left out.", variable)
		}
	}
	results := parseBenchmarks(string(out))
	if len(results) == 0 {
		b.say("No benchmark ran.")
		return nil, nil
	}
	b.head("Benchmark", "Medians")
	for _, r := range results {
		var cells []string
		for _, unit := range r.units {
			figure, _ := r.median(unit)
			switch {
			case unit == "ns/op":
				cells = append(cells, duration(figure))
			case figure >= 100:
				cells = append(cells, whole(figure)+" "+unit)
			default:
				cells = append(cells, fmt.Sprintf("%.2f %s", figure, unit))
			}
		}
		b.row(r.name, strings.Join(cells, ", "))
	}
	return results, nil
}

func parseBenchmarks(out string) (results []*benchmark) {
	var pkg string
	for line := range strings.Lines(out) {
		fields := strings.Fields(line)
		if len(fields) == 2 && fields[0] == "pkg:" {
			pkg = fields[1][strings.LastIndex(fields[1], "/")+1:]
		}
		if len(fields) < 4 || !strings.HasPrefix(line, "Benchmark") {
			continue
		}
		name := pkg + ": " + strings.TrimSuffix(strings.TrimPrefix(fields[0], "Benchmark"), fmt.Sprint("-", runtime.GOMAXPROCS(0)))
		i := slices.IndexFunc(results, func(r *benchmark) bool { return r.name == name })
		if i < 0 {
			i, results = len(results), append(results, &benchmark{name: name, figures: map[string][]float64{}})
		}
		r := results[i]
		for pair := range slices.Chunk(fields[2:], 2) {
			if figure, err := strconv.ParseFloat(pair[0], 64); err == nil && len(pair) == 2 {
				if r.figures[pair[1]] == nil {
					r.units = append(r.units, pair[1])
				}
				r.figures[pair[1]] = append(r.figures[pair[1]], figure)
			}
		}
	}
	return results
}
