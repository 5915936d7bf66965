"""MySQL's column types, each with SQL for values at its edges."""

GEOMETRY = ["ST_GeomFromText('POINT(1.5 -2)')", "ST_GeomFromText('LINESTRING(0 0, 1 1)')"]
LABELS = ", ".join(f"'v{number}'" for number in range(64))
DOCUMENTS = [
    """'{"b": [1, -70000, 3000000000, -9223372036854775808, 18446744073709551615], "": {"é": null}}'""",
    """'[true, false, 1.5, 1e100, 2.0, "a\\\\"b\\\\n😀", [], {}]'""",
    "JSON_OBJECT('long', REPEAT('x', 70000), 'n', 100000)",
    "'null'",
]

VALUES = {
    "TINYINT": [-128, 127],
    "TINYINT(1)": [0, 1, 7],
    "TINYINT UNSIGNED": [0, 255],
    "SMALLINT": [-32768, 32767],
    "SMALLINT UNSIGNED": [65535],
    "MEDIUMINT": [-1, -8388608, 8388607],
    "MEDIUMINT UNSIGNED": [16777215],
    "INT": [-2147483648, 2147483647],
    "INT(6) ZEROFILL": [5, 4294967295],
    "BIGINT": [-(2**63), 2**63 - 1],
    "BIGINT UNSIGNED": [0, 2**63, 2**64 - 1],
    "DECIMAL(10, 2)": [0, "-0.05", "99999999.99"],
    "DECIMAL(6, 6)": ["-0.000001"],
    "DECIMAL(8, 1) ZEROFILL": [0, "12.5"],
    "DECIMAL(38)": ["9" * 38, "-1" + "0" * 37],
    "DECIMAL(65, 30)": ["-" + "9" * 35 + "." + "9" * 30, "0." + "0" * 29 + "1"],
    "FLOAT": ["0.1", "16777215", "-3.4e38", "1.17549e-38"],
    "DOUBLE": ["0.1", "-1.7976931348623157e308", "2.2250738585072014e-308"],
    "BIT(1)": [0, 1],
    "BIT(13)": [4097],
    "BIT(64)": [0, 2**64 - 1],
    "YEAR": [0, 1901, 2155],
    "DATE": ["'0001-01-01'", "'9999-12-31'", "'0000-00-00'", "'2024-02-29'"],
    "TIME": ["'00:00:00'", "'23:59:59'", "'-838:59:59'", "'838:59:59'", "'24:00:00'"],
    "TIME(1)": ["'-00:00:01.5'", "'-00:00:00.1'", "'10:00:00.9'"],
    "TIME(4)": ["'-01:02:03.0004'", "'100:00:00.9999'"],
    "TIME(6)": ["'-00:00:00.000001'", "'23:59:59.999999'"],
    "DATETIME": ["'1000-01-01 00:00:00'", "'0000-00-00 00:00:00'"],
    "DATETIME(3)": ["'1969-12-31 23:59:59.999'"],
    "DATETIME(6)": ["'9999-12-31 23:59:59.999999'"],
    "TIMESTAMP": ["'1970-01-01 00:00:01'", "'2038-01-19 03:14:07'", "'0000-00-00 00:00:00'"],
    "TIMESTAMP(2)": ["'2024-03-31 02:30:00.25'"],
    "TIMESTAMP(6)": ["'2024-10-27 02:30:00.000001'"],
    "CHAR(4)": ["''", "' é'", "'😀😀😀😀'"],
    "CHAR(100)": ["REPEAT('😀', 100)"],
    "VARCHAR(10)": ["'a '", r"'\0\'\\\n'"],
    "VARCHAR(300)": ["REPEAT('数', 300)"],
    "VARCHAR(9) CHARACTER SET latin1": ["'é€ÿ'", "'plain'"],
    "VARCHAR(9) CHARACTER SET gbk": ["'数据a庫'"],
    "VARCHAR(9) CHARACTER SET sjis": ["'ｱ表a'"],
    "CHAR(9) CHARACTER SET ujis": ["'ｱ丂表a'"],
    "CHAR(9) CHARACTER SET utf16": ["'a?😀'"],
    "TINYTEXT CHARACTER SET utf32": ["'a😀'"],
    "TEXT": ["REPEAT('t', 300)"],
    "LONGTEXT": ["REPEAT('é', 40000)"],
    "BINARY(4)": ["'a'", "x'00000000'", "x'ff00ff20'"],
    "VARBINARY(300)": ["''", "x'00ff00'"],
    "MEDIUMBLOB": ["REPEAT(x'80', 70000)"],
    r"ENUM('a', 'it''s', 'é,\\', '')": ["'a'", "'it''s'", 3, 4],
    "SET('x', 'y', 'z')": ["''", "'z,x'"],
    f"SET({LABELS})": ["'v0,v63'"],
    "JSON": DOCUMENTS,
    "GEOMETRY": GEOMETRY,
}

LENIENT = "SET sql_mode = 'STRICT_ALL_TABLES'"


def create_table(name, types):
    columns = ", ".join(f"c{number} {kind} NULL" for number, kind in enumerate(types))
    return f"CREATE TABLE {name} (id INT PRIMARY KEY, {columns})"


def edge_rows(first_id, values):
    """The VALUES of rows that have every value once, and then NULL."""
    columns = values.values()
    rows = [[first_id + row, *(own[row] if row < len(own) else "NULL" for own in columns)] for row in range(6)]
    return ", ".join(f"({', '.join(map(str, row))})" for row in rows)
