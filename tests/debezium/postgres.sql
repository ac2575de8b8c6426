-- A table of every ordinary type, one that it refers to, and one of special values.
CREATE EXTENSION hstore;
CREATE EXTENSION citext;
CREATE TYPE mood AS ENUM ('sad', 'ok', 'happy');
CREATE DOMAIN percent AS numeric(5,2);

CREATE TABLE owners (id integer PRIMARY KEY, email text NOT NULL UNIQUE);

CREATE TABLE things (
    id bigint PRIMARY KEY,
    owner integer REFERENCES owners,
    small smallint,
    quantity integer NOT NULL CHECK (quantity >= 0),
    price numeric(10,2) NOT NULL CHECK (price >= 0),
    whole numeric(10,0),
    fine numeric(38,18),
    huge numeric(50,10),
    rate numeric,
    share percent,
    cash money,
    single real,
    wide double precision,
    flag boolean,
    code character(3),
    label varchar(10),
    note text NOT NULL,
    handle citext,
    state mood,
    token uuid,
    day date,
    clock time,
    clock3 time(3),
    zoned_clock timetz,
    at timestamp,
    at0 timestamp(0),
    at3 timestamp(3),
    instant timestamptz,
    span interval,
    blob bytea,
    attrs jsonb,
    doc json,
    page xml,
    pairs hstore,
    one_bit bit(1),
    bits bit(12),
    address inet,
    network cidr,
    card macaddr,
    ages int4range,
    stay tstzrange,
    spot point,
    words text[],
    counts integer[],
    prices numeric(6,2)[],
    days date[],
    moments timestamp[],
    moments3 timestamp(3)[],
    tokens uuid[],
    docs jsonb[],
    moods mood[],
    doubled integer GENERATED ALWAYS AS (quantity * 2) STORED NOT NULL,
    CONSTRAINT ordered CHECK (at0 <= at)
);
ALTER TABLE things ALTER note SET STORAGE EXTERNAL, ALTER blob SET STORAGE EXTERNAL, ALTER attrs SET STORAGE EXTERNAL,
    ALTER words SET STORAGE EXTERNAL, ALTER counts SET STORAGE EXTERNAL, ALTER tokens SET STORAGE EXTERNAL,
    ALTER pairs SET STORAGE EXTERNAL;

CREATE TABLE specials (
    id integer PRIMARY KEY,
    amount numeric(10,2),
    rate numeric,
    wide double precision NOT NULL,
    day date NOT NULL,
    clock time NOT NULL,
    at timestamp NOT NULL,
    at3 timestamp(3) NOT NULL,
    instant timestamptz NOT NULL,
    attrs jsonb NOT NULL
);

CREATE TABLE faults (
    id integer PRIMARY KEY,
    owner integer,
    price numeric(10,2) CONSTRAINT priced CHECK (price >= 0),
    state mood,
    label varchar(3),
    email text NOT NULL,
    serial integer CONSTRAINT faults_serial_key UNIQUE,
    at timestamp CONSTRAINT recent CHECK (at >= '2000-01-01'),
    attrs jsonb
);

CREATE VIEW cheap AS SELECT id FROM things WHERE price < 1;

-- Rows from `first`: an ordinary one, one of extremes, one of NULLs, and one whose large values are stored out of line.
CREATE PROCEDURE fill(first integer) LANGUAGE sql AS $$
    INSERT INTO owners VALUES (first, first || '@example.org');
    INSERT INTO things VALUES (
        first, first, 7, 3, 19.99, 1234, 1.5, 12345.5, 0.125, 99.5, 12.34, 1.5, 2.25, true, 'USD', 'naïve', 'a "note"',
        'Ada', 'ok', '1d9197ec-9a1d-49f7-afd6-88a2939b7cd5', '2026-03-01', '17:30:00.123', '08:15:00.5', '17:30:00+02',
        '2026-03-01 10:00:00.123', '2026-03-01 10:00:00', '2026-03-01 10:00:00.25', '2026-03-01 10:00:00.123456+01',
        '1 day 02:00:00.5', '\xdeadbeef', '{"color": "red", "size": 2}', '[1, "1234"]', '<a>b</a>', 'a=>1', B'1',
        B'101000000001', '10.0.0.1', '10.0.0.0/8', '08:00:2b:01:02:03', '[1,5)', '[2026-03-01,2026-03-02)', '(1,2)',
        '{x,y}', '{1,2}', '{1.25,3}', '{2026-03-01}', '{2026-03-01 10:00}', '{2026-03-01 10:00}',
        '{1d9197ec-9a1d-49f7-afd6-88a2939b7cd5}',
        ARRAY['{"a": 1}'::jsonb], '{sad}');
    INSERT INTO things (id, small, quantity, price, whole, rate, cash, single, wide, flag, note, day, clock, at, at0, at3,
                        instant, span, attrs)
    VALUES (first + 1, -32768, 0, 0, -2658824, -1e20, -0.01, -3.4e38, 1e308, true, '', '0001-01-01', '00:01:03',
            '1970-01-21 19:37:56', '1901-01-01', '2200-01-01', '9999-12-31 23:59:59+00', '-3 hours', '{"color": null}');
    INSERT INTO things (id, quantity, price, note, at) VALUES (first + 2, 1, 99999999.99, 'n', '1975-06-01');
    INSERT INTO things (id, quantity, price, note, at, blob, attrs, words, counts, tokens, pairs)
    SELECT first + 3, 1, 1, repeat('x', 9000), '2026-03-01', repeat('y', 9000)::bytea,
           jsonb_build_object('color', 'blue', 'pad', repeat('z', 9000)), array_agg('w' || n), array_agg(n),
           array_agg(md5(n::text)::uuid), hstore('k', repeat('v', 9000))
    FROM generate_series(1, 900) AS n;
    INSERT INTO specials VALUES
        (first, 'NaN', 'NaN', 'NaN', 'infinity', '24:00', 'infinity', 'infinity', 'infinity', 'null'),
        (first + 1, 1, '-Infinity', '-Infinity', '-infinity', '00:00', '-infinity', '-infinity', '-infinity', '"text"'),
        (first + 2, 1, 'Infinity', 'Infinity', '9999-12-31', '12:00', '2026-03-01', '2026-03-01', '12000-01-01', '7'),
        (first + 3, 1, 1, 1, '0044-03-15 BC', '12:00', '2026-03-01', '2026-03-01', '0044-03-15 BC', '[]');
$$;
