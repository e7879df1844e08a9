package operations

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// The headings whose commands do not belong to the cluster's story. The first comes before each of the others.
const (
	setUp      = "The service"
	onPostgres = "On PostgreSQL"
	onDisk     = "On disk"
)

var (
	heading = regexp.MustCompile(`(?m)^##+ `)
	block   = regexp.MustCompile("(?s)```(\\w*)\n(.*?)```")
)

// command is a line of a console block that starts with "$", and the lines under it, in which "…" is any text.
type command struct{ heading, line, prints string }

func (c command) matches(printed string) bool {
	pattern := strings.ReplaceAll(regexp.QuoteMeta(c.prints), "…", ".*")
	return regexp.MustCompile("^" + pattern + "$").MatchString(strings.TrimSpace(printed))
}

// readPage also returns the headings of the blocks that are not commands.
func readPage() (commands []command, notRun []string) {
	page := strings.ReplaceAll(string(testutil.Must(os.ReadFile("../../docs/operations.md"))), "\r\n", "\n")
	for _, section := range heading.Split(page, -1) {
		title, _, _ := strings.Cut(section, "\n")
		for _, match := range block.FindAllStringSubmatch(section, -1) {
			if match[1] != "console" {
				notRun = append(notRun, title)
				continue
			}
			for _, text := range strings.Split("\n"+match[2], "\n$ ")[1:] {
				line, prints, _ := strings.Cut(text, "\n")
				commands = append(commands, command{title, line, strings.TrimSpace(prints)})
			}
		}
	}
	return commands, notRun
}

func TestOnlyTheKubernetesAndSystemdFilesAreNotRun(t *testing.T) {
	_, notRun := readPage()
	testutil.Are(t, notRun, "Under Kubernetes", "Under systemd")
}
