package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/vertigo/vertigo/test/internal/build"
)

const nodePackage = "test/consistency/node"

// The fence is this condition, which each commit has, on its node's own record.
const (
	fenceFile = "internal/store/storeclient/fence.go"
	fence     = ".If(f.version)"
)

// programs are two builds of the node, since the race detector would only slow the servers.
type programs struct{ server, node string }

func (p programs) site(dir string) *site {
	return &site{servers: servers{dir: dir, program: p.server}, nodeProgram: p.node}
}

// buildPrograms gives the nodes the race detector if this program has it.
func buildPrograms(dir string) (p programs, err error) {
	p.server, err = build.Current(dir, nodePackage, "-race=false")
	p.node = p.server
	if err == nil && build.HasRaceDetector() {
		p.node, err = build.Current(filepath.Join(dir, "race"), nodePackage, "-race")
	}
	return p, err
}

// buildUnfenced has the compiler read a copy of the source that lacks the fence, so the product needs no switch.
func buildUnfenced(dir string) (programs, error) {
	root, err := build.ModuleRoot()
	if err != nil {
		return programs{}, err
	}
	original, changed, overlay := filepath.Join(root, fenceFile), filepath.Join(dir, "unfenced.go"), filepath.Join(dir, "overlay.json")
	source, err := os.ReadFile(original)
	if err != nil {
		return programs{}, err
	}
	if n := strings.Count(string(source), fence); n != 1 {
		return programs{}, fmt.Errorf("%s has %q %d times: say in programs.go where the fence is now", fenceFile, fence, n)
	}
	replacements, err := json.Marshal(map[string]map[string]string{"Replace": {original: changed}})
	if err = errors.Join(err, os.WriteFile(overlay, replacements, 0o600),
		os.WriteFile(changed, []byte(strings.Replace(string(source), fence, "", 1)), 0o600)); err != nil {
		return programs{}, err
	}
	program, err := build.Current(filepath.Join(dir, "unfenced"), nodePackage, "-race=false", "-overlay", overlay)
	return programs{program, program}, err
}
