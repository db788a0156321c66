//! Facts to plant in a document and ask for later.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// No two are alike, so that a weak model is not tested on telling near twins apart.
const PLACES: &str = "lighthouse bakery observatory greenhouse foundry aquarium monastery windmill brewery library \
     stadium vineyard theatre pharmacy shipyard chapel laundry museum quarry stable airfield \
     casino dairy embassy fortress garage hospital igloo jetty kennel laboratory mansion nursery \
     orchard palace ranch sawmill tavern university villa warehouse zoo armoury barracks cinema \
     dungeon elevator factory gymnasium hotel island jail kitchen lodge market nightclub office \
     pyramid restaurant studio tunnel vault workshop yacht attic bunker castle depot farm gallery \
     hangar inn kiosk lobby mine oasis pantry resort sauna temple";

#[derive(Clone, Debug, PartialEq)]
pub struct Fact {
    place: &'static str,
    code: u32,
}

impl Fact {
    /// The seed changes only the digits, so that texts under two seeds line up byte for byte.
    pub fn new(seed: u64, index: usize) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        random.set_stream(index as u64);
        let place =
            PLACES.split_whitespace().cycle().nth(index).expect("the list repeats for ever");
        Self { place, code: random.random_range(10_000..100_000) }
    }

    pub fn sentence(&self) -> String {
        format!("\nThe passcode for the {} is {}.\n\n", self.place, self.code)
    }

    pub fn question(&self) -> String {
        format!("What is the passcode for the {}? Answer with the number.", self.place)
    }

    /// Models write `48,213` and `4 8 2 1 3` too.
    pub fn is_in(&self, answer: &str) -> bool {
        answer.replace([',', ' '], "").contains(&self.code.to_string())
    }
}
