//! The programs, as Debian ships them. Servers listen on loopback only.

/// A program under load, with a planted line.
pub struct Case {
    pub name: &'static str,
    pub packages: &'static [&'static str],
    /// Makes its input, once.
    pub prepare: &'static str,
    /// Runs it until it is stopped. `planted` goes before the command that gets the line.
    pub run: &'static str,
    /// A load that is never profiled.
    pub outside: Option<&'static str>,
    /// The library function before which the line runs, and for about how many nanoseconds.
    pub plant: (&'static str, u32),
    /// The function whose calls are the units of progress, if it is another.
    pub unit: Option<&'static str>,
}

const PLAIN: Case = Case { name: "", packages: &[], prepare: "", run: "", outside: None, plant: ("", 0), unit: None };
const BINARIES: &str = "cat /usr/bin/bash /usr/bin/perl /usr/lib/x86_64-linux-gnu/libc.so.6 > input";
const REDIS: &[&str] = &["redis-server", "redis-tools"];

pub const CASES: &[Case] = &[
    Case {
        name: "redis",
        packages: REDIS,
        run: "planted redis-server --bind 127.0.0.1 --port 7521 --save '' &
              listening 7521; redis-benchmark -q -p 7521 -c 8 -t set -n 2000000000",
        plant: ("write", 10_000),
        ..PLAIN
    },
    Case {
        name: "redis, client outside",
        packages: REDIS,
        run: "planted redis-server --bind 127.0.0.1 --port 7522 --save ''",
        outside: Some("listening 7522; redis-benchmark -q -p 7522 -c 8 -t set -n 2000000000"),
        plant: ("write", 10_000),
        ..PLAIN
    },
    Case {
        name: "postgres",
        packages: &["postgresql-15"],
        prepare: "PATH=/usr/lib/postgresql/15/bin:$PATH; initdb --no-sync --auth trust cluster
                  echo \"listen_addresses = ''\nunix_socket_directories = '$PWD'\nfsync = off\nautovacuum = off\" >> cluster/postgresql.conf
                  pg_ctl start -w -D cluster -l log; pgbench -i -h $PWD postgres; pg_ctl stop -w -D cluster",
        run: "PATH=/usr/lib/postgresql/15/bin:$PATH; planted postgres -D cluster &
              until pg_isready -q -h $PWD; do sleep 0.2; done; pgbench -n -N -M prepared -c 4 -T 3600 -h $PWD postgres",
        plant: ("pwrite", 80_000),
        unit: Some("send"),
        ..PLAIN
    },
    Case {
        name: "memcached",
        packages: &["memcached", "libmemcached-tools"],
        prepare: r"printf 'key\n16 16 1\nvalue\n64 64 1\ncmd\n0 0.5\n1 0.5\n' > load",
        run: "planted memcached -l 127.0.0.1 -p 7523 -t 2 &
              listening 7523; memcaslap -F load -s 127.0.0.1:7523 -T 1 -c 16 -t 3600s",
        plant: ("pthread_mutex_unlock", 1_000),
        unit: Some("sendmsg"),
        ..PLAIN
    },
    Case {
        name: "nginx",
        packages: &["nginx-light", "wrk"],
        prepare: "echo 'daemon off; master_process off; pid pid; events {} http { access_log off; client_body_temp_path t;
                  proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
                  server { listen 127.0.0.1:7524; return 200 hello; } }' > nginx.conf",
        run: "planted /usr/sbin/nginx -p $PWD -e stderr -c nginx.conf &
              listening 7524; wrk -t 1 -c 8 -d 1h http://127.0.0.1:7524/",
        plant: ("writev", 10_000),
        ..PLAIN
    },
    Case {
        name: "sqlite",
        packages: &["sqlite3"],
        prepare: "sqlite3 rows.db 'create table t(k integer primary key, v); insert into t values (1, 0)'",
        run: "(echo 'pragma synchronous = off; pragma journal_mode = wal;'; yes 'update t set v = v + 1;') | planted sqlite3 rows.db",
        plant: ("sqlite3_step", 8_000),
        ..PLAIN
    },
    Case {
        name: "pigz",
        packages: &["pigz"],
        prepare: BINARIES,
        run: "planted pigz -p 2 -c $(yes input | head -n 3000) > /dev/null",
        plant: ("deflateReset", 2_000_000),
        ..PLAIN
    },
    Case {
        name: "gzip | tr | grep",
        prepare: "seq 2000000 | gzip -1 > numbers.gz",
        run: "gzip -dc $(yes numbers.gz | head -n 9000) | planted tr 0-9 a-j | grep -c 'a.*j'",
        plant: ("read", 40_000),
        ..PLAIN
    },
    Case {
        name: "sysbench mutex",
        packages: &["sysbench"],
        run: "planted sysbench mutex --threads=2 --mutex-num=1 --mutex-locks=2000000000 --mutex-loops=30000 run",
        plant: ("pthread_mutex_unlock", 10_000),
        ..PLAIN
    },
    Case {
        name: "python threads",
        packages: &["python3"],
        prepare: "echo 'import os, threading, zlib
noise = os.urandom(20000)
def compress_and_add():
    while zlib.compress(noise):
        sum(range(10000))
threading.Thread(target=compress_and_add).start()
compress_and_add()' > threads.py",
        run: "planted /usr/bin/python3 threads.py",
        plant: ("deflateEnd", 200_000),
        ..PLAIN
    },
];
