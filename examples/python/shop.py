"""A web service with a high p99. It needs Flask and gunicorn, and docs/services.md walks through it.

    rocprofsys-causal -- python3 -m gunicorn -w 2 shop:app
    python3 customers.py
"""

import hashlib
import sqlite3

import flask

app = flask.Flask(__name__)
database = sqlite3.connect(":memory:")
database.execute("create table orders (customer integer, total real)")
database.executemany("insert into orders values (?, ?)", ((n % 50_000, n % 97) for n in range(1_000_000)))


@app.before_request
def check_token():
    hashlib.pbkdf2_hmac("sha256", b"token", b"salt", 10_000)


@app.route("/item/<int:number>")
def item(number):
    return {"similar": sorted(range(10_000), key=lambda other: other * number % 101)[:5]}


@app.route("/history/<int:customer>")
def history(customer):
    return {"totals": database.execute("select total from orders where customer = ?", [customer]).fetchall()}
