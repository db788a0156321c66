//! One prefix and several suffixes, each computed in three ways that must agree.

use super::blame::Intent;
use super::player::{Context, Halt, Player};
use super::slots;
use super::turn::Turn;
use crate::prompt::Prompt;
use crate::record::{Purpose, Way};
use crate::server::{Isolation, Message, Request, Seat};

/// Enough for a decode phase to show.
const OUTPUT_TOKENS: u64 = 8;

pub async fn run(player: &mut Player<'_, '_>) -> Result<(), Halt> {
    if !player.executor.server.can_isolate() || !player.executor.server.counts_exactly() {
        return Err(Halt::NotApplicable(
            "this server cannot be told to compute a cached prompt again".into(),
        ));
    }
    let prefix = player.context(player.depth()?).await?;
    let text =
        player.document.text_from(0, &Prompt { question: String::new(), ..prefix.prompt.clone() });
    let mut last = send(player, &prefix, text.clone(), Way::Full, None, Purpose::SetUp).await?;
    match slots::save(player).await {
        Err(Halt::NotApplicable(_)) => {}
        saved => player.end.slot = Some(saved?),
    }
    let prefix_tokens = last.prompt_tokens;
    for repeat in 0..player.driver.plan.ladder.samples {
        for (suffix, &length) in player.plan.suffix_lengths.iter().enumerate() {
            // Each suffix opens differently, or a server that keeps every prefix would hold it already.
            let opening = format!(
                "{text}{}",
                player.executor.composer.opening(("fork", prefix.id, repeat, suffix))
            );
            let branch = Context {
                prompt: Prompt { opening, end: 0, question: "Go on.".into() },
                ..prefix.clone()
            };
            let whole = player.refit(branch.clone(), prefix_tokens + length).await?;
            let most = player
                .refit(branch, (prefix_tokens + length).saturating_sub(player.plan.tail_tokens))
                .await?;
            let whole = player.document.text_from(0, &whole.prompt);
            let most =
                player.document.text_from(0, &Prompt { question: String::new(), ..most.prompt });
            for (way, primer) in
                [(Way::Full, Some(&text)), (Way::Trimmed, Some(&most)), (Way::Cold, None)]
            {
                if let Some(primer) = primer {
                    last = send(player, &prefix, primer.clone(), way, Some(&last), Purpose::SetUp)
                        .await?;
                }
                let purpose = Purpose::Fork { way, repeat, suffix, probabilities: Vec::new() };
                last = send(player, &prefix, whole.clone(), way, primer.map(|_| &last), purpose)
                    .await?;
            }
        }
    }
    Ok(())
}

async fn send(
    player: &mut Player<'_, '_>,
    prefix: &Context,
    text: String,
    way: Way,
    before: Option<&Turn>,
    purpose: Purpose,
) -> Result<Turn, Halt> {
    let is_measured = purpose != Purpose::SetUp;
    let request = Request {
        messages: vec![Message::User(text)],
        max_tokens: if is_measured { OUTPUT_TOKENS } else { 1 },
        force_length: true,
        wants_probabilities: is_measured,
        // In one slot a primer cuts the cache back to itself, where another slot would keep the suffix.
        seat: Seat::First,
        isolation: Some(match way {
            Way::Cold => Isolation::Cold,
            _ => Isolation::Namespace(format!("ctxdive-{way:?}")),
        }),
        ..Request::default()
    };
    player
        .ask(
            Some(prefix),
            request,
            before.map_or(Intent::Fresh(prefix.tokens), Intent::Changes),
            purpose,
        )
        .await
}
