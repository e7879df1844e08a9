package cluster_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/internal/testing/testbroker"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// admitsOnly checks that nodes which give right can talk, and that one which gives wrong, or nothing, is refused.
func admitsOnly(t *testing.T, url string, right, wrong cluster.Option) {
	t.Helper()
	got := collect(join(t, url, right))
	testutil.OK(t, numbers.Send(join(t, url, right).Ctx, 1))
	testutil.Equal(t, testutil.Receive(t, got), 1)
	testutil.Is(t, testutil.Err(cluster.Connect(url, wrong)), nats.ErrAuthorization)
	testutil.Is(t, testutil.Err(cluster.Connect(url)), nats.ErrAuthorization)
}

func TestATokenAuthenticatesANode(t *testing.T) {
	url := testbroker.Configured(t, `authorization { token: "right", timeout: 30 }`).URL()
	admitsOnly(t, url, cluster.Token("right"), cluster.Token("wrong"))
}

// tenant is a NATS account that an operator has signed for.
type tenant struct {
	keys       nkeys.KeyPair
	id, signed string
}

func newTenant(operator nkeys.KeyPair, limits jwt.JetStreamLimits) tenant {
	keys := testutil.Must(nkeys.CreateAccount())
	claims := jwt.NewAccountClaims(testutil.Must(keys.PublicKey()))
	claims.Limits.JetStreamLimits = limits
	return tenant{keys, claims.Subject, testutil.Must(claims.Encode(operator))}
}

// newUser returns the path of a user's credentials file.
func (a tenant) newUser(t *testing.T) string {
	keys := testutil.Must(nkeys.CreateUser())
	signed := testutil.Must(jwt.NewUserClaims(testutil.Must(keys.PublicKey())).Encode(a.keys))
	path := filepath.Join(t.TempDir(), "user.creds")
	testutil.OK(t, os.WriteFile(path, testutil.Must(jwt.FormatUserConfig(signed, testutil.Must(keys.Seed()))), 0o600))
	return path
}

func TestACredentialsFileAuthenticatesANode(t *testing.T) {
	operator := testutil.Must(nkeys.CreateOperator())
	signed := testutil.Must(jwt.NewOperatorClaims(testutil.Must(operator.PublicKey())).Encode(operator))
	unlimited := jwt.JetStreamLimits{MemoryStorage: jwt.NoLimit, DiskStorage: jwt.NoLimit, Streams: jwt.NoLimit, Consumer: jwt.NoLimit}
	system, known, unknown := newTenant(operator, jwt.JetStreamLimits{}), newTenant(operator, unlimited), newTenant(operator, unlimited)
	url := testbroker.Configured(t, fmt.Sprintf(`
		operator: %q
		system_account: %q
		resolver: MEMORY
		resolver_preload: { %[2]s: %[3]q, %[4]s: %[5]q }
		authorization { timeout: 30 }`, signed, system.id, system.signed, known.id, known.signed)).URL()
	admitsOnly(t, url, cluster.CredentialsFile(known.newUser(t)), cluster.CredentialsFile(unknown.newUser(t)))
	testutil.Is(t, testutil.Err(cluster.Connect(url, cluster.CredentialsFile(filepath.Join(t.TempDir(), "absent")))), os.ErrNotExist)
}
