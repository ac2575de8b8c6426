-- A table of every ordinary type, one that it refers to, and one of special values.
CREATE DATABASE shop;
USE shop;

CREATE TABLE owners (id int PRIMARY KEY, email varchar(100) NOT NULL UNIQUE);

CREATE TABLE things (
    id bigint PRIMARY KEY,
    owner int,
    flag boolean,
    tiny tinyint,
    small smallint unsigned,
    medium mediumint,
    quantity int unsigned NOT NULL,
    large bigint unsigned,
    price decimal(10,2) NOT NULL CHECK (price >= 0),
    whole decimal(10,0),
    huge decimal(65,10),
    single float,
    wide double,
    one_bit bit(1),
    bits bit(12),
    code char(3),
    label varchar(10),
    note text NOT NULL,
    essay longtext,
    state enum('sad', 'ok', 'happy'),
    colors set('red', 'blue'),
    day date,
    clock time,
    clock6 time(6),
    at datetime(6),
    at0 datetime,
    at3 datetime(3),
    instant timestamp(6) NULL,
    vintage year,
    raw binary(4),
    short varbinary(10),
    content blob,
    attrs json,
    spot point,
    doubled bigint AS (quantity * 2) STORED NOT NULL,
    FOREIGN KEY (owner) REFERENCES owners (id)
);

CREATE TABLE specials (id int PRIMARY KEY, flag tinyint(1) NOT NULL, clock time NOT NULL, attrs json NOT NULL);

CREATE TABLE faults (
    id int PRIMARY KEY,
    owner int,
    price decimal(10,2),
    state enum('sad', 'ok', 'happy'),
    label varchar(3),
    email varchar(100) NOT NULL,
    serial int,
    at datetime(6),
    attrs json,
    UNIQUE KEY faults_serial_key (serial),
    CONSTRAINT priced CHECK (price >= 0),
    CONSTRAINT recent CHECK (at >= '2000-01-01')
);

CREATE VIEW cheap AS SELECT id FROM things WHERE price < 1;

-- Rows from `first`: an ordinary one, one of extremes, one of NULLs, and one of large values.
DELIMITER //
CREATE PROCEDURE fill(first int) BEGIN
    INSERT INTO owners VALUES (first, concat(first, '@example.org'));
    INSERT INTO things VALUES (
        first, first, true, 7, 7, 7, 3, 7, 19.99, 1234, 12345.5, 1.5, 2.25, b'1', b'101000000001', 'USD', 'naïve',
        'a "note"', 'long', 'ok', 'red,blue', '2026-03-01', '17:30:00', '08:15:00.5', '2026-03-01 10:00:00.123',
        '2026-03-01 10:00:00', '2026-03-01 10:00:00.25', '2026-03-01 10:00:00.123456', 2026, x'deadbeef', x'01', x'0203',
        '{"color": "red", "size": 2}', POINT(1, 2), DEFAULT);
    INSERT INTO things (id, tiny, small, medium, quantity, large, price, whole, wide, note, day, clock, at, at0, attrs)
    VALUES (first + 1, -128, 65535, -8388608, 4294967295, 18446744073709551615, 0, -2658824, 1e308, '', '1900-01-01',
            '00:01:03', '1970-01-21 19:37:56', '1901-01-01', '{"color": null}');
    INSERT INTO things (id, quantity, price, note, at) VALUES (first + 2, 1, 99999999.99, 'n', '1975-06-01');
    INSERT INTO things (id, quantity, price, note, at) VALUES (first + 3, 1, 1, repeat('x', 9000), '2026-03-01');
    INSERT INTO specials VALUES (first, 5, '23:59:59', 'null'), (first + 1, 0, '00:00:00', '"text"');
END//
DELIMITER ;
