//! Sides that are scored climb one text, nonce included, unless that could make a climb warm.

use super::driver::Driver;
use crate::plan::variant::{ANY_PORT, root_url};
use crate::prompt::nonce_line;
use crate::record::{Dialect, FidelityPlan, Sample, Variant, VisitId};

pub fn opening(plan: FidelityPlan) -> String {
    nonce_line(plan.seed.into())
}

pub fn fact_seed(plan: FidelityPlan) -> Option<u64> {
    plan.has_facts.then_some(u64::from(plan.seed) << 32)
}

/// Asked after the warm-up. A server that counts cached tokens shows a warm climb, which is then
/// made again under another nonce. Any other must be known not to hold the text.
pub fn opening_for_the_ladder(driver: &Driver, id: VisitId) -> Option<String> {
    let (plan, record) = (driver.plan, driver.journal.record());
    let (fidelity, visit) = (plan.fidelity?, record.visit(id));
    let counts_cached =
        visit.samples.iter().filter_map(Sample::accepted).any(|it| it.cached_tokens > Some(0));
    let port = |variant: &Variant| root_url(&variant.url, ANY_PORT).ok()?.port_or_known_default();
    let may_be_a_gateway = |variant| {
        let server = record.visit(VisitId { variant, round: 0 }).identity.as_ref();
        server.is_none_or(|server| server.dialect == Dialect::Openai)
    };
    let own = &plan.variants[id.variant];
    let may_share_a_cache = |earlier: usize| {
        port(&plan.variants[earlier]) == port(own)
            || may_be_a_gateway(earlier)
            || may_be_a_gateway(id.variant)
    };
    let may_hold_it =
        own.launch.is_none() && (fidelity.is_reused || (0..id.variant).any(may_share_a_cache));
    let is_first = id.round == 0 && visit.attempt == 1 && !plan.ladder.cold;
    (is_first && (counts_cached || !may_hold_it)).then(|| opening(fidelity))
}
