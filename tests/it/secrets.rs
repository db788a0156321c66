//! No key, header value or password reaches a file or the terminal.

use serde_json::json;

use crate::rig::*;

#[track_caller]
fn assert_hidden(ran: &Ran, secrets: &[&str]) {
    let files = std::fs::read_dir(&ran.folder)
        .unwrap()
        .map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap());
    for text in files.chain([ran.stdout.clone(), ran.stderr.clone()]) {
        assert!(!secrets.iter().any(|secret| text.contains(secret)), "{text}");
    }
}

#[test]
fn a_real_server_gets_its_key_and_a_refused_one_is_named() {
    let server =
        Running::start(&llama(9222, Model::Dense, "-c 4096 --api-key key-of-the-server"), &[]);
    let (case, run) =
        (Case::new(), format!("run {} --targets 1000 --output-tokens 16", server.url));
    case.start(&run, &[("CTXDIVE_API_KEY", "not-the-key")])
        .wait()
        .exits(125)
        .says("HTTP 401")
        .says("CTXDIVE_API_KEY");
    let ran = case
        .start(&format!("{run} --api-key-env MINE"), &[("MINE", "key-of-the-server")])
        .wait()
        .exits(0);
    assert_eq!(ran.stages()[0]["effective_depth"], 1000);
    assert_hidden(&ran, &["key-of-the-server"]);
}

#[test]
fn a_launch_lines_key_is_used_but_never_written_even_if_the_server_logs_it() {
    let server = llama(9222, Model::Dense, "-c 4096");
    let line =
        format!(r#"sh -c 'echo "$@" $HF_TOKEN; exec "$@"' sh {server} --api-key key-in-the-line"#);
    let case = Case::with_config(&format!(
        "[servers.it]\nlaunch = {line:?}\nenv = {{ HF_TOKEN = 'token-in-the-env' }}"
    ));
    let secrets = ["key-in-the-line", "token-in-the-env"];
    let ran = case.run("run it --targets 1000 --output-tokens 16").exits(0);
    assert_hidden(&ran, &secrets);
    assert_hidden(
        &case.plain("run it --dry-run", "out0").exits(0).says("--api-key '<redacted>'"),
        &secrets,
    );

    // A resume gets the secrets back from the file, or says that it cannot.
    std::fs::write(ran.folder.join("journal.jsonl"), "").unwrap();
    assert_hidden(
        &case.plain("resume --yes out0", "out0").exits(0).says("Reached 1,000 tokens"),
        &secrets,
    );
    case.write("stages.toml", "");
    case.plain("resume --yes out0", "out0").exits(2).says("held a secret, which is not stored");
}

#[test]
fn secrets_that_a_server_echoes_are_hidden() {
    let server = Scripted::openai(|seen, completion| match completion.prompt_tokens {
        ..2000 => completion.send(),
        _ => Answer::status(500, format!("{:?} pass-in-the-url \x1b[2J", seen.headers)),
    });
    let url = server.url.replace("//", "//me:pass-in-the-url@");
    let ran = Case::new()
        .run(&format!(
            "run {url} --targets 3000 --output-tokens 16 --header 'X-Team: value-of-a-header' \
             --extra-body '{{\"more\": [{{\"accessToken\": \"token-in-the-body\"}}]}}'"
        ))
        .exits(1);
    let sent = &server.generations()[0].headers;
    assert_eq!(sent["x-team"], "value-of-a-header");
    let basic = sent["authorization"].to_str().unwrap().strip_prefix("Basic ").unwrap();
    assert_hidden(
        &ran,
        &["token-in-the-body", "pass-in-the-url", "value-of-a-header", basic, "\x1b[2J"],
    );
    Case::new()
        .plain(&format!("resume {}", quoted(&ran.folder)), "")
        .exits(2)
        .says("add --header 'x-team: …'");
}

#[test]
fn a_key_never_follows_a_redirect_or_passes_a_proxy_for_loopback() {
    let elsewhere = Scripted::start(|_| Answer::status(200, json!({})));
    let target = elsewhere.url.clone();
    let server = Scripted::start(move |_| Answer::status(307, "").with_header("location", &target));
    let env = [("CTXDIVE_API_KEY", "the-key"), ("http_proxy", &elsewhere.url), ("no_proxy", "")];
    Case::new()
        .start(&format!("run {}", server.url), &env)
        .wait()
        .exits(125)
        .says("redirects are not followed");
    assert_eq!(server.seen()[0].headers["authorization"], "Bearer the-key");
    assert!(elsewhere.seen().is_empty());
}
