// Package feedtable keeps a PostgreSQL table from a feed of entities, through failures of both. It has only tests.
package feedtable
