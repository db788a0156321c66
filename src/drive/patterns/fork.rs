//! One prefix and several suffixes, each computed in three ways that must agree.

use super::bench::{Bench, Context, Halt, Turn};
use super::blame::Intent;
use super::slots::{self, PINNED};
use crate::prompt::Prompt;
use crate::record::{Purpose, Way};
use crate::server::{Isolation, Request, user_message};

/// Enough for a decode phase to show.
const OUTPUT_TOKENS: u64 = 8;

pub async fn run(bench: &mut Bench<'_, '_>) -> Result<(), Halt> {
    if !bench.executor.server.can_isolate() || !bench.executor.server.counts_exactly() {
        return Err(Halt::NotApplicable(
            "this server cannot be told to compute a cached prompt again".into(),
        ));
    }
    let prefix = bench.context(bench.depth()?).await?;
    let text =
        bench.document.text_from(0, &Prompt { question: String::new(), ..prefix.prompt.clone() });
    let mut last = send(bench, &prefix, text.clone(), Way::Full, None, Purpose::SetUp).await?;
    match slots::save(bench).await {
        Err(Halt::NotApplicable(_)) => {}
        saved => bench.end.slot = Some(saved?),
    }
    let prefix_tokens = last.prompt_tokens;
    for repeat in 0..bench.driver.plan.ladder.samples {
        for (suffix, &length) in bench.plan.suffix_lengths.iter().enumerate() {
            // Each suffix opens differently, or a server that keeps every prefix would hold it already.
            let opening = format!(
                "{text}{}",
                bench.executor.composer.opening(("fork", prefix.id, repeat, suffix))
            );
            let branch = Context {
                prompt: Prompt { opening, end: 0, question: "Go on.".into() },
                ..prefix.clone()
            };
            let whole = bench.refit(branch.clone(), prefix_tokens + length).await?;
            let most = bench
                .refit(branch, (prefix_tokens + length).saturating_sub(bench.plan.tail_tokens))
                .await?;
            let whole = bench.document.text_from(0, &whole.prompt);
            let most =
                bench.document.text_from(0, &Prompt { question: String::new(), ..most.prompt });
            for (way, primer) in
                [(Way::Full, Some(&text)), (Way::Trimmed, Some(&most)), (Way::Cold, None)]
            {
                if let Some(primer) = primer {
                    last = send(bench, &prefix, primer.clone(), way, Some(&last), Purpose::SetUp)
                        .await?;
                }
                let purpose = Purpose::Fork { way, repeat, suffix, probabilities: Vec::new() };
                last = send(bench, &prefix, whole.clone(), way, primer.map(|_| &last), purpose)
                    .await?;
            }
        }
    }
    Ok(())
}

async fn send(
    bench: &mut Bench<'_, '_>,
    prefix: &Context,
    text: String,
    way: Way,
    before: Option<&Turn>,
    purpose: Purpose,
) -> Result<Turn, Halt> {
    let is_measured = purpose != Purpose::SetUp;
    let request = Request {
        messages: vec![user_message(text)],
        max_tokens: if is_measured { OUTPUT_TOKENS } else { 1 },
        force_length: true,
        wants_probabilities: is_measured,
        // In one slot a primer cuts the cache back to itself, where another slot would keep the suffix.
        pinned_stream: PINNED,
        isolation: Some(match way {
            Way::Cold => Isolation::Cold,
            _ => Isolation::Namespace(format!("ctxdive-{way:?}")),
        }),
        ..Request::default()
    };
    bench
        .ask(
            Some(prefix),
            request,
            before.map_or(Intent::Fresh(prefix.tokens), Intent::Changes),
            purpose,
        )
        .await
}
