//! The programs, as Debian ships them. Servers listen on loopback only.

use Length::{Changed, Percent, Steps};

/// How long a planted line runs.
#[derive(Clone, Copy)]
pub enum Length {
    /// For about so many nanoseconds.
    Steps(u64),
    /// For about this percent of the time that a unit takes without it.
    Percent(u64),
    /// Not at all. The case makes a real change to the program of this name, by `either BEFORE AFTER`.
    Changed(&'static str),
}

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
    /// The library function before which the line runs, and its length.
    pub plant: (&'static str, Length),
    /// The function whose calls are the units of progress, if it is another.
    pub unit: Option<&'static str>,
}

const PLAIN: Case =
    Case { name: "", packages: &[], prepare: "", run: "", outside: None, plant: ("", Steps(0)), unit: None };
const NUMBERS: &str = "seq 2000000 > input";
const LINES: &str = "seq 2000000 | paste $(yes - | head -n 200) > input";
const SOUND: &str = "head -c 4M /dev/urandom > input";
const BINARIES: &str = "cat /usr/bin/bash /usr/bin/perl /usr/lib/x86_64-linux-gnu/libc.so.6 > input";
const REDIS: &[&str] = &["redis-server", "redis-tools"];

/// One that reads its `input` over and over, through `again`.
const fn filter(
    name: &'static str,
    packages: &'static [&'static str],
    prepare: &'static str,
    run: &'static str,
    plant: (&'static str, Length),
) -> Case {
    Case { name, packages, prepare, run, plant, ..PLAIN }
}

/// The allowance in an interval is set by the first, third and so on. The others test it.
pub const CASES: &[Case] = &[
    Case {
        name: "redis",
        packages: REDIS,
        run: "planted redis-server --bind 127.0.0.1 --port 7521 --save '' &
              listening 7521; redis-benchmark -q -p 7521 -c 8 -t set -n 2000000000",
        plant: ("write", Steps(10_000)),
        ..PLAIN
    },
    Case {
        name: "redis, client outside",
        packages: REDIS,
        run: "planted redis-server --bind 127.0.0.1 --port 7522 --save ''",
        outside: Some("listening 7522; redis-benchmark -q -p 7522 -c 8 -t set -n 2000000000"),
        plant: ("write", Steps(10_000)),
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
        plant: ("pwrite", Steps(80_000)),
        unit: Some("send"),
        ..PLAIN
    },
    Case {
        name: "memcached",
        packages: &["memcached", "libmemcached-tools"],
        prepare: r"printf 'key\n16 16 1\nvalue\n64 64 1\ncmd\n0 0.5\n1 0.5\n' > load",
        run: "planted memcached -l 127.0.0.1 -p 7523 -t 2 &
              listening 7523; memcaslap -F load -s 127.0.0.1:7523 -T 1 -c 16 -t 3600s",
        plant: ("pthread_mutex_unlock", Steps(1_000)),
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
        plant: ("writev", Steps(10_000)),
        ..PLAIN
    },
    Case {
        name: "sqlite",
        packages: &["sqlite3"],
        prepare: "sqlite3 rows.db 'create table t(k integer primary key, v); insert into t values (1, 0)'",
        run: "(echo 'pragma synchronous = off; pragma journal_mode = wal;'; yes 'update t set v = v + 1;') | planted sqlite3 rows.db",
        plant: ("sqlite3_step", Steps(8_000)),
        ..PLAIN
    },
    Case {
        name: "pigz",
        packages: &["pigz"],
        prepare: BINARIES,
        run: "planted pigz -p 2 -c $(yes input | head -n 3000) > /dev/null",
        plant: ("deflateReset", Steps(2_000_000)),
        ..PLAIN
    },
    Case {
        name: "gzip | tr | grep",
        prepare: "seq 2000000 | gzip -1 > numbers.gz",
        run: "gzip -dc $(yes numbers.gz | head -n 9000) | planted tr 0-9 a-j | grep -c 'a.*j'",
        plant: ("read", Steps(40_000)),
        ..PLAIN
    },
    Case {
        name: "sysbench mutex",
        packages: &["sysbench"],
        run: "planted sysbench mutex --threads=2 --mutex-num=1 --mutex-locks=2000000000 --mutex-loops=30000 run",
        plant: ("pthread_mutex_unlock", Steps(10_000)),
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
        plant: ("deflateEnd", Steps(200_000)),
        ..PLAIN
    },
    filter("zstd", &["zstd"], BINARIES, "again | planted zstd -1 -T1 -B512K -c > /dev/null", ("fread", Percent(30))),
    filter("xz", &["xz-utils"], BINARIES, "again | planted xz -0 -T1 > /dev/null", ("lzma_code", Percent(8))),
    filter("bzip2", &["bzip2"], NUMBERS, "again | planted bzip2 -1 > /dev/null", ("BZ2_bzWrite", Percent(50))),
    filter("lz4", &["lz4"], BINARIES, "again | planted lz4 -B4 -c > /dev/null", ("fread", Percent(20))),
    filter("brotli", &["brotli"], BINARIES, "again | planted brotli -q 1 -c > /dev/null", ("fread", Percent(6))),
    filter("jq", &["jq"], "seq -f '{\"a\": [1, 2, %g]}' 99999 > input", "again | planted jq -c .a > /dev/null", ("jq_start", Percent(40))),
    filter("mawk", &["mawk"], NUMBERS, "again | planted mawk '{ sum += $1 }'", ("read", Percent(10))),
    filter("sed", &["sed"], LINES, "again | planted sed s/1/one/g | wc -l", ("getdelim", Percent(60))),
    filter("openssl | sha256sum", &["openssl"], BINARIES, "again | planted openssl enc -aes-128-ctr -K 00112233445566778899aabbccddeeff -iv 0 | sha256sum", ("fread", Percent(20))),
    filter("perl", &["perl"], NUMBERS, "again | planted perl -ne '$seen{$_ % 999}++'", ("read", Percent(5))),
    filter("lua", &["lua5.4"], "", "planted lua5.4 -e 'while true do local t = {} for i = 1, 3000 do t[i] = tostring(i) end io.flush() end'", ("fflush", Percent(25))),
    filter("ruby", &["ruby"], "", "planted ruby -e 'loop { $stdout.syswrite (1..3000).map(&:to_s).size }' > /dev/null", ("write", Percent(12))),
    filter("php", &["php-cli"], "", "planted php -r 'for (;;) echo strlen(json_encode(range(1, 20000)));' > /dev/null", ("write", Percent(70))),
    filter("node", &["nodejs"], "", "planted node -e 'for (;;) require(`fs`).writeSync(1, `${JSON.stringify([...Array(9000).keys()]).length}`)' > /dev/null", ("write", Percent(15))),
    filter("x264", &["x264"], SOUND, "again | planted x264 --quiet --threads 2 --preset ultrafast --input-res 160x120 --demuxer raw -o /dev/null -", ("x264_encoder_encode", Percent(10))),
    filter("lame", &["lame"], SOUND, "again | planted lame --quiet -r - /dev/null", ("lame_encode_buffer_int", Percent(35))),
    filter("flac | gzip", &["flac"], SOUND, "again | planted flac -s -c --force-raw-format --endian=little --sign=signed --channels=2 --bps=16 --sample-rate=44100 - | gzip -1 > /dev/null", ("FLAC__stream_encoder_process", Percent(10))),
    filter("oggenc", &["vorbis-tools"], SOUND, "again | planted oggenc -Q -r -o /dev/null -", ("vorbis_analysis_wrote", Percent(4))),
    filter("git", &["git"], "git init -q .; seq 20000 > input", "yes input | planted git hash-object --stdin-paths > /dev/null", ("open64", Percent(45))),
    filter("base64 | tr", &["coreutils"], BINARIES, "again | planted base64 | tr a-z A-Z > /dev/null", ("fread_unlocked", Percent(25))),
    Case {
        name: "lighttpd",
        packages: &["lighttpd", "wrk"],
        prepare: r#"echo hello > page; echo "server.document-root = \"$PWD\"
                    server.bind = \"127.0.0.1\"
                    server.port = 7525" > lighttpd.conf"#,
        run: "planted /usr/sbin/lighttpd -D -f lighttpd.conf &
              listening 7525; wrk -t 1 -c 8 -d 1h http://127.0.0.1:7525/page",
        plant: ("writev", Percent(15)),
        ..PLAIN
    },
    filter(
        "SHA-NI in zstd | openssl",
        &["openssl", "zstd"],
        "cat /usr/bin/bash /usr/bin/perl | zstd > input",
        "zstd -dcq --no-asyncio $(yes input | head -n 30000) | OPENSSL_ia32cap=:~$(either 0x20000000 0) planted openssl sha256",
        ("fread", Changed("openssl")),
    ),
    filter(
        "AES-NI in openssl | md5sum",
        &["openssl"],
        "",
        "OPENSSL_ia32cap=~$(either 0x200000000000000 0) planted openssl enc -aes-128-cbc -K 00 -iv 0 -in /dev/zero | md5sum",
        ("fread", Changed("openssl")),
    ),
    filter(
        "mimalloc in jq | gzip",
        &["jq", "libmimalloc2.0"],
        r#"seq -f '{"a": [1, {"b": "c"}, %g], "d": {"e": ["f", "g"]}}' 99999 > input"#,
        "again | LD_PRELOAD=$LD_PRELOAD:$(either '' libmimalloc.so.2) planted jq -c .d | gzip > /dev/null",
        ("jq_start", Changed("jq")),
    ),
    filter(
        "ujson in aiohttp",
        &["python3-aiohttp", "python3-ujson", "wrk"],
        "echo 'import importlib, sys
from aiohttp import web
dumps, rows = importlib.import_module(sys.argv[1]).dumps, [dict(id=row, name=str(row), tags=[1, 2]) for row in range(200)]
async def listing(request):
    return web.json_response(rows, dumps=dumps)
app = web.Application()
app.router.add_get(\"/\", listing)
web.run_app(app, host=\"127.0.0.1\", port=int(sys.argv[2]), access_log=None)' > service.py",
        "port=$(either 7526 7527); planted /usr/bin/python3 service.py $(either json ujson) $port &
         listening $port; wrk -t 1 -c 8 -d 1h --timeout 1m http://127.0.0.1:$port/",
        ("send", Changed("python3")),
    ),
    filter(
        "the C locale in sed | gzip",
        &["sed"],
        LINES,
        "again | LC_ALL=$(either C.UTF-8 C) planted sed 's/[1-2]/x/g' | gzip > /dev/null",
        ("getdelim", Changed("sed")),
    ),
    filter(
        "assembly in x264 | bzip2",
        &["x264", "bzip2"],
        SOUND,
        "again | planted x264 $(either --no-asm) --quiet --threads 1 --preset veryfast --crf 40 --input-res 160x120 --demuxer raw -o - - | bzip2 -1 > /dev/null",
        ("x264_encoder_encode", Changed("x264")),
    ),
];
