package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite" // registers the driver "sqlite"

	"github.com/payonce/payonce/internal/sqldb"
)

const connectTimeout = 10 * time.Second

// An engine is a kind of database.
type engine string

const (
	sqliteEngine   engine = "SQLite"
	postgresEngine engine = "PostgreSQL"
	redisEngine    engine = "Redis"
)

// A location is where a database is.
type location struct {
	engine engine
	source string // a path, or a URL with its password
	place  string // the same, fit to print
}

func (l location) String() string { return fmt.Sprintf("%s at %s", l.engine, l.place) }

// errBadURL stands in for parsers' errors, which repeat the URL.
var errBadURL = errors.New("the URL is malformed: check its port and options, and percent-encode any @ : / ? # % in the password")

// locate reads a PostgreSQL or Redis URL, or an SQLite file's path.
func locate(text string) (location, error) {
	scheme, rest, isURL := strings.Cut(strings.TrimSpace(text), "://")
	if !isURL {
		return location{sqliteEngine, text, text}, nil
	}
	scheme = strings.ToLower(scheme)
	l := location{source: scheme + "://" + rest}
	switch scheme {
	case "postgres", "postgresql":
		l.engine = postgresEngine
	case "redis", "rediss":
		l.engine = redisEngine
	default:
		return location{}, fmt.Errorf("unknown URL scheme %q; for SQLite, give the file's path alone", scheme)
	}
	// An @ past the host means that part of a password was read as something else.
	u, err := url.Parse(l.source)
	if end := strings.IndexAny(rest, "/?#"); err != nil || end >= 0 && strings.Contains(rest[end:], "@") {
		return location{}, errBadURL
	}
	l.place = u.Host + u.EscapedPath()
	return l, nil
}

// openSQL connects to SQLite or PostgreSQL. It makes a missing SQLite file
// only if create is set, and otherwise leaves the file's journal mode alone.
func (l location) openSQL(ctx context.Context, create bool) (db *sql.DB, err error) {
	if l.engine == postgresEngine {
		db, err = openPostgres(l.source)
	} else {
		db, err = openSQLite(l.source, create)
	}
	if err != nil {
		return nil, err
	}
	if _, err := sqldb.Detect(ctx, db); err != nil {
		db.Close()
		return nil, err
	}
	return db, nil
}

func openPostgres(source string) (*sql.DB, error) {
	cfg, err := pgx.ParseConfig(source)
	if bad := errors.Unwrap(err); bad != nil {
		return nil, bad // the outer error repeats the URL
	} else if err != nil {
		return nil, errBadURL
	}
	cfg.ConnectTimeout = cmp.Or(cfg.ConnectTimeout, connectTimeout)
	db := stdlib.OpenDB(*cfg)
	db.SetMaxOpenConns(8)
	db.SetMaxIdleConns(8)
	return db, nil
}

func openSQLite(path string, create bool) (*sql.DB, error) {
	path, err := filepath.Abs(path) // so that no name is special, as ":memory:" is
	if err != nil {
		return nil, err
	}
	dsn, needed := sqldb.SQLiteDSN(path), filepath.Dir(path)
	if !create {
		dsn, needed = strings.Replace(dsn, "_pragma=journal_mode(WAL)", "mode=rw", 1), path
	}
	if _, err := os.Stat(needed); err != nil {
		return nil, errors.Unwrap(err) // the caller names the path
	}
	db, err := sql.Open("sqlite", dsn)
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	return db, nil
}
