package build

import (
	"os"
	"testing"

	"github.com/vertigo/vertigo/internal/testing/short"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

type verdict string

func (v *verdict) Helper()      {}
func (v *verdict) Skip(...any)  { *v = "skipped" }
func (v *verdict) Fatal(...any) { *v = "failed" }

func TestAMissingReleaseSkipsExceptInCI(t *testing.T) {
	short.Skip(t, "it runs git")
	t.Setenv("GIT_DIR", t.TempDir())
	_, err := Released(t.TempDir(), "test/compat/node")
	testutil.Is(t, err, ErrNoRelease)
	for ci, want := range map[string]verdict{"": "skipped", "true": "failed"} {
		t.Setenv("CI", ci)
		var got verdict
		Require(&got, err)
		testutil.Equal(t, got, want)
	}
}

func TestTheReleaseIsThatOfTheAPICheck(t *testing.T) {
	testutil.Has(t, string(testutil.Must(os.ReadFile("../../../.ci/api"))), "release="+Release)
}
