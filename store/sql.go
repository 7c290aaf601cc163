package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
)

// defaultPage is the length of a page for which no limit is given.
const defaultPage = 100

// conditions builds a WHERE clause. args starts with the arguments that the query has anyway.
type conditions struct {
	all  []string
	args []any
}

// add adds a condition if it is wanted. Each ? in it stands for arg.
func (c *conditions) add(wanted bool, condition string, arg any) {
	if wanted {
		c.args = append(c.args, arg)
		c.all = append(c.all, strings.ReplaceAll(condition, "?", fmt.Sprint("$", len(c.args))))
	}
}

func (c *conditions) sql() string { return strings.Join(append([]string{"true"}, c.all...), " AND ") }

func unlessNone(err error) error {
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	}
	return err
}

// errEnough ends a loop over rows early.
var errEnough = errors.New("enough rows")

func unlessEnough(err error) error {
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

// numberList writes numbers as an SQL list, which may be longer than a query's arguments may be.
func numberList(numbers []int64) string {
	return strings.NewReplacer("[", "(", " ", ",", "]", ")").Replace(fmt.Sprint(numbers))
}

func direction(oldest bool) string {
	if oldest {
		return "ASC"
	}
	return "DESC"
}

func (s *Store) texts(ctx context.Context, query string, args ...any) (texts []string, err error) {
	err = s.each(ctx, func(rows *sql.Rows) error {
		texts = append(texts, "")
		return rows.Scan(&texts[len(texts)-1])
	}, query, args...)
	return texts, err
}
