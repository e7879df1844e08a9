package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const (
	dbosBuildLimit = 5 * time.Minute
	// dbosOwnPool is the size of the pool that DBOS makes unless it is given one.
	dbosOwnPool = 20
	// dbosSpareConnections are for its listener and its background work.
	dbosSpareConnections = 4
)

// dbosProgram is the path of test/dbos, once built.
type dbosProgram string

// buildDBOS may download DBOS.
func buildDBOS(module, into string) (dbosProgram, error) {
	if module == "" {
		return "", errors.New("-dbos names no directory")
	}
	path, err := filepath.Abs(filepath.Join(into, "dbos.exe")) // Windows needs the suffix
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(context.Background(), dbosBuildLimit)
	defer cancel()
	_, err = outputOf(exec.CommandContext(ctx, "go", "-C", module, "build", "-buildvcs=false", "-o", path, "."))
	if err != nil {
		return "", fmt.Errorf("%s cannot be built: %w", module, err)
	}
	return dbosProgram(path), nil
}

// engines has a second pool if the callers outnumber the first, since either may be the quicker.
func (p dbosProgram) engines(callers int) []engine {
	engines := []engine{p.engine("DBOS with its own pool", 0)}
	pool := callers + dbosSpareConnections
	if pool > dbosOwnPool {
		engines = append(engines, p.engine(fmt.Sprintf("DBOS with %d connections", pool), pool))
	}
	return engines
}

func (p dbosProgram) engine(name string, pool int) engine {
	return engine{name, func(l runLoad, databaseURL string) (float64, error) {
		rate, err := outputOf(exec.Command(string(p), "-database", databaseURL,
			"-callers", strconv.Itoa(l.callers), "-runs", strconv.Itoa(l.runs), "-pool", strconv.Itoa(pool)))
		if err != nil {
			return 0, err
		}
		return strconv.ParseFloat(rate, 64)
	}}
}

// outputOf runs a command. Its error has the command's complaints, on one line.
func outputOf(cmd *exec.Cmd) (string, error) {
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, strings.Join(strings.Fields(complaints.String()), " "))
	}
	return strings.TrimSpace(string(output)), nil
}
