package postgres

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// firstSchemaMark is the comment on vertigo_layout in a store whose creator followed chooseSchema. A store without it
// may be in use through a search path in which it does not come first.
const firstSchemaMark = "A Vertigo store. Only a search_path that begins with this schema chooses it."

const surveySQL = `
	SELECT current_setting('search_path'), current_user::text, coalesce(current_schema()::text, ''),
		coalesce((SELECT nspname::text FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
			WHERE c.oid = to_regclass('vertigo_layout')), ''),
		coalesce(obj_description(to_regclass('vertigo_layout'), 'pg_class'), '')`

// survey is what a search path leads to.
type survey struct {
	path, user string
	fromURL    bool   // and not the server's default
	first      string // the first schema that exists and that the role may use, or ""
	holder     string // the first that has a store, or ""
	comment    string // on that store
}

// surveyPath takes the URL's search path, which is empty if it has none.
func surveyPath(ctx context.Context, s *session, path string) (survey, error) {
	found := survey{fromURL: path != ""}
	var batch pgconn.Batch
	batch.ExecParams("SELECT set_config('search_path', $1, true) WHERE $1 <> ''", [][]byte{text(path).value}, nil, nil, nil)
	batch.ExecParams(surveySQL, nil, nil, nil, nil)
	skip := func(pgx.Rows) error { return nil }
	err := s.send(ctx, &batch, skip, scanRow(&found.path, &found.user, &found.first, &found.holder, &found.comment))
	return found, err
}

// chooseSchema returns the schema that has the store, or is to have it. That is the first of the path, unless a new
// store there could hide one that the program has been using.
func (s survey) chooseSchema() (string, error) {
	wanted := firstName(s.path)
	named := s.fromURL && wanted != "$user"
	switch {
	case s.first == "", named && s.first != wanted:
		return "", fmt.Errorf("creating the tables: there is no schema %q that this role may use: create it, "+
			"or begin the URL's search_path with the schema that has the store", wanted)
	case s.holder == "", s.holder == s.first:
		return s.first, nil
	case wanted == "$user" && s.first == s.user: // the default path, and the role has been given a schema since
		return s.holder, nil
	case named && s.comment == firstSchemaMark:
		return s.first, nil
	}
	return "", fmt.Errorf("the search path begins with the schema %q, which has no store, and goes on to %q, which has one: "+
		"put search_path=%[2]s in the URL to use that store, or search_path=%[1]s to begin an empty one", s.first, s.holder)
}

var leadingName = regexp.MustCompile(`^\s*(?:"((?:[^"]|"")*)"|([^,\s]*))`)

// firstName reads a search path's first name as the server does, which folds only ASCII letters.
func firstName(path string) string {
	match := leadingName.FindStringSubmatch(path)
	if match[1] != "" {
		return strings.ReplaceAll(match[1], `""`, `"`)
	}
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, match[2])
}
