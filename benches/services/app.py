"""A Flask service with a rare slow query. LEFT is the percent of the rows that it scans."""

import os
import sqlite3
import time

import flask

LEFT = int(os.environ["LEFT"])
app = flask.Flask(__name__)
database = sqlite3.connect(":memory:", check_same_thread=False)
database.execute("create table orders (id integer primary key, note text)")
database.executemany("insert into orders values (?, ?)", ((n, f"order {n * 7919}") for n in range(4000 * LEFT)))


@app.route("/fast")
def item():
    return {"price": sum(n * n % 7 for n in range(50000))}


@app.route("/slow")
def search():
    found = database.execute("select count(*) from orders where note like '%77%1%'").fetchone()  # TARGET
    return {"found": found}


@app.route("/slow/loop")
def tally():
    return {"sum": sum(n * n % 7 for n in range(8000 * LEFT))}  # LOOP


@app.route("/slow/wait")
def upstream():
    time.sleep(0.0004 * LEFT)  # WAIT
    return {}
