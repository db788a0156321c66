//! What people type who come from other tools, and what they are told.

use std::io::{Read, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::rig::*;

#[test]
fn another_tools_flag_is_answered_with_ours() {
    for (flag, ours) in [
        ("-d 4096", "depths are --targets"),
        ("--depth=4096", "depths are --targets"),
        ("--pp 2048", "--targets 2048 --cold"),
        ("--tg 32", "--output-tokens"),
        ("--base-url http://localhost:1/v1", "needs no flag"),
        ("-ngl 99", "a setting of the server"),
    ] {
        Case::new().plain(&format!("run {flag}"), "").exits(2).says(ours);
    }
}

#[test]
fn a_bare_port_and_targets_with_spaces_are_taken() {
    for typed in [
        "8080 --targets 0 4096 8000",
        ":8080 --targets '0 4k 8000'",
        "--targets 0, 8000, 4096 8080",
        "--targets 0,4k,8000 localhost:8080",
    ] {
        let ran = Case::new().plain(&format!("run {typed} --dry-run --format json"), "").exits(0);
        let plan = &serde_json::from_str::<Value>(&ran.stdout).unwrap()[0]["plan"];
        assert_eq!(plan["ladder"]["targets"], json!([0, 4096, 8000]), "{typed}");
        assert_eq!(plan["variants"][0]["url"], "localhost:8080", "{typed}");
    }
}

#[test]
fn a_wrong_key_is_told_from_a_missing_one_and_openais_is_never_sent_unasked() {
    let (case, server) = (Case::new(), Scripted::start(|_| Answer::status(401, "Unauthorized")));
    let run = |env: &[_]| case.start(&format!("run {}", server.url), env).wait().exits(125);
    run(&[("OPENAI_API_KEY", "sk-of-another-account")])
        .says("no key was sent")
        .says("OPENAI_API_KEY is set, but is sent only with --api-key-env OPENAI_API_KEY");
    assert!(
        !format!("{:?}", Vec::from_iter(server.seen().iter().map(|it| &it.headers)))
            .contains("sk-of")
    );
    run(&[("CTXDIVE_API_KEY", "a-wrong-key")])
        .says("a key was sent, and the server does not accept it");
}

#[test]
fn openais_base_url_is_offered_but_not_used() {
    let server = Scripted::openai(|_, completion| completion.send());
    let ran = Case::new().start("run", &[("OPENAI_BASE_URL", &server.url)]).wait();
    ran.exits(2).says("ctxdive run \"$OPENAI_BASE_URL\"");
    assert!(server.seen().is_empty());
}

#[test]
fn tls_to_a_plain_port_is_not_blamed_on_a_firewall() {
    // One answers in text. The other waits for the rest of a request, as llama.cpp does.
    for answer in ["HTTP/1.1 400 Bad Request\r\n\r\n", ""] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let _ = client.write_all(answer.as_bytes());
                let _ = client.read_to_end(&mut Vec::new());
            }
        });
        let ran = Case::new().run(&format!("run https://{address}")).exits(125);
        ran.says(&format!("does not answer in TLS; try http://{address}"));
    }
}
