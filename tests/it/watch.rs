//! `ctxdive watch`: the relay, and what it makes of the traffic.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::{fs, thread};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::rig::*;

struct Watching {
    started: Started,
    address: String,
}

impl Watching {
    fn start(case: &Case, server: &str, flags: &str) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        let started = case.start(
            &format!("watch {server} --listen {address} {flags}"),
            &[("CTXDIVE_API_KEY", "ours")],
        );
        wait_until("it listens", || {
            !events(&started.folder, "opened").is_empty() && TcpStream::connect(&address).is_ok()
        });
        Self { started, address }
    }

    fn post(&self, path: &str, body: &Value) -> String {
        let client = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
        client
            .post(format!("http://{}{path}", self.address))
            .json(body)
            .send()
            .unwrap()
            .text()
            .unwrap()
    }

    fn stop_after(self, requests: usize) -> Ran {
        wait_until("all are read", || events(&self.started.folder, "sample").len() >= requests);
        self.started.signal(Signal::SIGINT);
        self.started.wait()
    }
}

fn text(topic: &str, lines: usize) -> String {
    (0..lines)
        .map(|line| format!("The {topic} number {line} weighs {} grams.\n", line * 13))
        .collect()
}

fn dialogue(first: String, turns: usize) -> Vec<Value> {
    let turn = |number| {
        [
            json!({"role": "assistant", "content": "Noted."}),
            json!({"role": "user", "content": format!("Go on, step {number}.")}),
        ]
    };
    [json!({"role": "user", "content": first})]
        .into_iter()
        .chain((0..turns).flat_map(turn))
        .collect()
}

#[test]
fn a_clock_is_blamed_on_the_client_and_a_sub_agent_or_a_compaction_is_no_loss() {
    let (case, server) = (Case::new(), Running::start(&llama(9222, Model::Dense, "-c 32768"), &[]));
    let watching = Watching::start(&case, &server.url, "--save mine.jsonl");
    let main = |system: &str, messages| json!({"system": format!("{system}\n{}", text("rule", 60)), "messages": messages, "max_tokens": 8, "stream": true});
    let helper = |turns| json!({"messages": dialogue(text("pebble", 150), turns), "max_tokens": 8});
    let history = |turns| dialogue(text("marzipan", 450), turns);
    let compacted =
        [dialogue("So far we weighed things.".into(), 0), history(3)[1..].to_vec()].concat();
    for (path, body) in [
        ("/v1/messages", main("Time: 10:01.", history(0))),
        ("/v1/chat/completions", helper(0)),
        ("/v1/messages", main("Time: 10:01.", history(1))),
        ("/v1/chat/completions", helper(1)),
        ("/v1/messages", main("Time: 10:02.", history(2))),
        ("/v1/messages", main("Time: 10:02.", compacted)),
        (
            "/v1/responses",
            json!({"input": text("acorn", 40), "max_output_tokens": 8, "stream": true}),
        ),
    ] {
        assert!(watching.post(path, &body).contains("_tokens"));
    }
    let ran = watching
        .stop_after(7)
        .exits(0)
        .says("ANTHROPIC_BASE_URL=http://127.0.0.1")
        .says("\"Time: 10:01.")
        .says("went to the client's clock in `system`");
    let blame = json!([null, null, null, null, "client", null, null]);
    assert_eq!(column(&ran.cache_rows(), "blame"), blame);
    assert_within(&ran.cache_rows()[4]["missed_tokens"], 4500.0..=6500.0);
    for file in fs::read_dir(&ran.folder).unwrap() {
        let content = fs::read_to_string(file.unwrap().path()).unwrap();
        assert!(
            !["marzipan", "Time: 10", "rule number"]
                .iter()
                .any(|private| content.contains(private))
        );
    }
    assert_eq!(
        case.plain(&format!("report {}", quoted(&ran.folder)), "").exits(0).stdout,
        ran.stdout
    );

    assert_eq!(fs::metadata(case.path("mine.jsonl")).unwrap().permissions().mode() & 0o777, 0o600);
    let replayed = case.run(&format!("cache {} --requests mine.jsonl", server.url)).exits(0);
    assert_eq!(column(&replayed.cache_rows(), "blame"), blame);
    case.run(&format!("watch {} --save mine.jsonl", server.url)).exits(2).says("name a new file");
}

fn read_head(socket: &mut BufReader<TcpStream>) -> String {
    socket
        .lines()
        .map(Result::unwrap)
        .take_while(|line| !line.is_empty())
        .collect::<Vec<_>>()
        .join("\n")
        .to_lowercase()
}

fn read_until(socket: &mut impl Read, end: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    while !bytes.ends_with(end.as_bytes()) {
        let mut next = [0];
        socket.read_exact(&mut next).unwrap();
        bytes.extend(next);
    }
    bytes
}

#[test]
fn bytes_chunks_hang_ups_and_upgrades_pass_through_and_no_key_is_added() {
    let upstream = TcpListener::bind("127.0.0.1:0").unwrap();
    let (case, url) = (Case::new(), format!("http://{}", upstream.local_addr().unwrap()));
    let watching = Watching::start(&case, &url, "");
    let open = |head: &str, body: &[u8]| {
        let mut client = TcpStream::connect(&watching.address).unwrap();
        client
            .write_all(
                &[
                    format!("{head}\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n", body.len())
                        .as_bytes(),
                    body,
                ]
                .concat(),
            )
            .unwrap();
        let mut server = BufReader::new(upstream.accept().unwrap().0);
        let (head, mut passed) = (read_head(&mut server), vec![0; body.len()]);
        server.read_exact(&mut passed).unwrap();
        assert_eq!(passed, body);
        (client, server, head)
    };

    // Neither JSON nor UTF-8, and to a path that names another host.
    let (mut client, mut server, head) =
        open("POST http://elsewhere.invalid/v1/messages?a=%20b HTTP/1.1\r\nX-Own: kept", b"{ \xff");
    assert!(
        head.starts_with("post /v1/messages?a=%20b ")
            && head.contains("x-own: kept")
            && !head.contains("ours")
    );
    server
        .get_mut()
        .write_all(b"HTTP/1.1 200 OK\r\nX-Theirs: too\r\n\r\ndata: half of an ev")
        .unwrap();
    // The server sends no more, so this ends only if nothing is held back.
    assert!(
        String::from_utf8(read_until(&mut client, "half of an ev"))
            .unwrap()
            .contains("x-theirs: too")
    );
    drop(client);
    assert_eq!(server.read(&mut [0]).unwrap_or(0), 0);

    let (client, mut server, _) =
        open("POST /v1/chat/completions HTTP/1.1", br#"{"messages": []}"#);
    drop(client);
    assert_eq!(server.read(&mut [0]).unwrap_or(0), 0);

    let (mut client, mut server, _) =
        open("GET /socket HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: websocket", b"");
    server.get_mut().write_all(b"HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n").unwrap();
    read_until(&mut client, "\r\n\r\n");
    let echo = thread::spawn(move || read_until(&mut server, "ping"));
    client.write_all(b"ping").unwrap();
    assert_eq!(echo.join().unwrap(), b"ping");

    let mut page = TcpStream::connect(&watching.address).unwrap();
    page.write_all(b"GET / HTTP/1.1\r\nHost: rebound.example\r\n\r\n").unwrap();
    assert!(read_until(&mut page, "\r\n").starts_with(b"HTTP/1.1 403"));
    drop(upstream);
    assert!(watching.post("/anything", &json!({})).contains("no answer from"));
    watching.stop_after(0).exits(125).says("not analysed");
}
