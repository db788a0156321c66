//! The least HTTP that will do, since the bare script is the floor that ctxdive is held against.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

/// A POST if there is a body. Gives the whole response, head included.
pub fn exchange(port: u16, path: &str, body: &[u8]) -> io::Result<String> {
    let mut socket = TcpStream::connect(("127.0.0.1", port))?;
    socket.write_all(&request(path, body))?;
    io::read_to_string(socket)
}

pub fn request(path: &str, body: &[u8]) -> Vec<u8> {
    let method = if body.is_empty() { "GET" } else { "POST" };
    let head = format!(
        "{method} {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Type: \
         application/json\r\n"
    );
    [format!("{head}Content-Length: {}\r\n\r\n", body.len()).as_bytes(), body].concat()
}

/// Serves until the process ends, a thread a request. `answer` gets the path and the body, and
/// writes the body of a 200.
pub fn serve(
    answer: impl Fn(&str, Vec<u8>, &mut TcpStream) -> io::Result<()> + Send + Sync + 'static,
) -> io::Result<u16> {
    let (listener, answer) = (TcpListener::bind("127.0.0.1:0")?, Arc::new(answer));
    let port = listener.local_addr()?.port();
    thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            let answer = answer.clone();
            thread::spawn(move || {
                let (path, body) = read_request(&socket)?;
                socket.set_nodelay(true)?;
                socket.write_all(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n")?;
                answer(&path, body, &mut socket)
            });
        }
    });
    Ok(port)
}

fn read_request(socket: &TcpStream) -> io::Result<(String, Vec<u8>)> {
    let mut reader = BufReader::new(socket);
    let head: Vec<_> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let path = head.first().and_then(|line| line.split([' ', '?']).nth(1)).unwrap_or_default();
    let length = head
        .iter()
        .find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    Ok((path.to_owned(), body))
}
