// Runs each line of standard input, and prints its columns and what pgx read. With "simple" it asks as Grafana does,
// and with "extended" as pgx does by default, with the parameter 20.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

type answer struct {
	Columns []string   `json:"columns"`
	Classes []string   `json:"classes"`
	Rows    [][]string `json:"rows"`
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func described(conn *pgx.Conn, fields []pgconn.FieldDescription) answer {
	found := answer{Classes: []string{}, Rows: [][]string{}}
	for _, field := range fields {
		known, ok := conn.TypeMap().TypeForOID(field.DataTypeOID)
		if !ok {
			log.Fatalf("%s has the unknown type %d", field.Name, field.DataTypeOID)
		}
		found.Columns = append(found.Columns, field.Name+" "+known.Name)
	}
	return found
}

func simple(ctx context.Context, conn *pgx.Conn, query string) answer {
	results, err := conn.PgConn().Exec(ctx, query).ReadAll()
	check(err)
	if len(results) != 1 || !results[0].CommandTag.Select() {
		log.Fatalf("Grafana would drop the result of %s", query)
	}
	found := described(conn, results[0].FieldDescriptions)
	for _, values := range results[0].Rows {
		var row []string
		for _, value := range values {
			row = append(row, string(value))
		}
		found.Rows = append(found.Rows, row)
	}
	return found
}

func extended(ctx context.Context, conn *pgx.Conn, query string) answer {
	rows, err := conn.Query(ctx, query, 20)
	check(err)
	found := described(conn, rows.FieldDescriptions())
	for rows.Next() {
		values, err := rows.Values()
		check(err)
		for place, value := range values {
			if value != nil {
				found.Classes = append(found.Classes, fmt.Sprintf("%s %T", rows.FieldDescriptions()[place].Name, value))
			}
		}
	}
	check(rows.Err())
	return found
}

func main() {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, os.Args[1])
	check(err)
	check(conn.Ping(ctx))
	ask := extended
	if os.Args[2] == "simple" {
		ask = simple
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		check(json.NewEncoder(os.Stdout).Encode(ask(ctx, conn, lines.Text())))
	}
	check(conn.Close(ctx))
}
