//! What servers add to an OpenAI stream. A gateway hides which server is behind it, but often passes
//! these on, so all are read from every stream.

use serde_json::Value;

use super::reading::SoFar;
use crate::record::Drafts;
use crate::server::json::seconds;

pub fn read(event: &Value, so_far: &mut SoFar) {
    [llama_cpp, vllm, sglang, tabby_api].iter().for_each(|read| read(event, so_far));
}

fn llama_cpp(event: &Value, so_far: &mut SoFar) {
    let progress = &event["prompt_progress"];
    let count = |name: &str| progress[name].as_u64();
    if let (Some(processed), Some(cached), Some(total)) =
        (count("processed"), count("cache"), count("total"))
    {
        so_far.set_prefill(processed.saturating_sub(cached), total.saturating_sub(cached));
        so_far.add_progress(processed, seconds(&progress["time_ms"], 1e3).unwrap_or(0.0));
    }
    let Some(timings) = event.get("timings").filter(|timings| timings.is_object()) else { return };
    let reply = &mut so_far.reply;
    so_far.computed_tokens = timings["prompt_n"].as_u64();
    reply.cached_tokens = timings["cache_n"].as_u64().or(reply.cached_tokens);
    reply.output_tokens = timings["predicted_n"].as_u64().or(reply.output_tokens);
    reply.server.prefill_s = seconds(&timings["prompt_ms"], 1e3);
    reply.server.decode_s = seconds(&timings["predicted_ms"], 1e3);
    let drafts = timings["draft_n"].as_u64().zip(timings["draft_n_accepted"].as_u64());
    reply.drafts = drafts.map(|(proposed, accepted)| Drafts { proposed, accepted, steps: None });
}

fn vllm(event: &Value, so_far: &mut SoFar) {
    let ids = event["choices"][0]["token_ids"].as_array().into_iter().flatten();
    so_far.output.token_ids.extend(ids.filter_map(|id| id.as_u64().map(|id| id as u32)));
    let Some(metrics) = event.get("metrics").filter(|metrics| metrics.is_object()) else { return };
    let reply = &mut so_far.reply;
    // Counted from scheduling, so this is the prefill and leaves the queue out.
    reply.server.prefill_s = seconds(&metrics["time_to_first_token_ms"], 1e3);
    reply.server.decode_s = seconds(&metrics["generation_time_ms"], 1e3);
    reply.server.waiting_s = seconds(&metrics["queue_time_ms"], 1e3);
    let count = |name: &str| metrics["speculative_decoding"][name].as_u64();
    let drafts = count("num_draft_tokens").zip(count("num_accepted_draft_tokens"));
    reply.drafts = drafts.map(|(proposed, accepted)| Drafts {
        proposed,
        accepted,
        steps: count("num_spec_steps"),
    });
}

fn sglang(event: &Value, so_far: &mut SoFar) {
    let details = &event["sglext"]["spec_tokens_details"];
    let count = |name: &str| details[name].as_u64();
    let proposed = count("spec_num_proposed_drafts").or(count("spec_draft_token_num"));
    let accepted = count("spec_num_correct_drafts").or(count("spec_accept_token_num"));
    if let Some((proposed, accepted)) = proposed.zip(accepted) {
        so_far.reply.drafts = Some(Drafts { proposed, accepted, steps: count("spec_verify_ct") });
    }
}

fn tabby_api(event: &Value, so_far: &mut SoFar) {
    let (usage, clock) = (&event["usage"], &mut so_far.reply.server);
    clock.prefill_s = seconds(&usage["prompt_time"], 1.0).or(clock.prefill_s);
    clock.decode_s = seconds(&usage["completion_time"], 1.0).or(clock.decode_s);
}

/// mlx-lm reports its prefill as `: keepalive 513/514`.
pub fn read_comment(comment: &str, so_far: &mut SoFar) {
    let counts = comment.strip_prefix("keepalive ").and_then(|counts| counts.split_once('/'));
    if let Some((Ok(done), Ok(total))) = counts.map(|(done, total)| (done.parse(), total.parse())) {
        so_far.set_prefill(done, total);
    }
}
