//! A tokio server with a rare slow route: `tokio inline|blocking PORT`. `LEFT` is the percent left of that route.

use std::hint::black_box;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

#[inline(never)]
fn look_up() -> u64 {
    (0..black_box(1_200_000)).fold(1, |x: u64, turn| x.wrapping_mul(x).wrapping_add(turn))
}

#[inline(never)]
fn export(left: u64) -> u64 {
    (0..200_000 * left).fold(3, |x: u64, turn| x.wrapping_mul(x).wrapping_add(turn)) // TARGET
}

async fn converse(mut stream: TcpStream, blocks: bool, left: u64) -> std::io::Result<()> {
    let mut text = [0; 100];
    let size = stream.read(&mut text).await?;
    let is_slow = text[..size].starts_with(b"GET /slow");
    let answer = move || if is_slow { export(left) } else { look_up() };
    let answer = if blocks { tokio::task::spawn_blocking(answer).await? } else { answer() };
    stream.write_all(format!("HTTP/1.0 200 OK\r\n\r\n{answer}").as_bytes()).await
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().collect();
    let (blocks, left) = (arguments[1] == "blocking", std::env::var("LEFT")?.parse()?);
    tokio::runtime::Runtime::new()?.block_on(async {
        let listener = TcpListener::bind(format!("127.0.0.1:{}", arguments[2])).await?;
        loop {
            tokio::spawn(converse(listener.accept().await?.0, blocks, left));
        }
    })
}
