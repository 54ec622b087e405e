// A sampler that only draws, behind the doctor's protocol. Put your own code in next_token.
//
//   c++ -std=c++17 -O2 examples/adapter.cpp -o adapter
//   logit-playground doctor --command ./adapter

#include <algorithm>
#include <cmath>
#include <iostream>
#include <map>
#include <numeric>
#include <random>
#include <set>
#include <sstream>
#include <string>
#include <vector>

// The settings that next_token has, each at the value that turns it off.
using Settings = std::map<std::string, float>;
const Settings OFF = {{"repetition_penalty", 1}, {"temperature", 1}, {"top_k", 0}, {"top_p", 1}};

int next_token(std::vector<float> logits, const std::vector<int>& history, const Settings& settings,
               std::mt19937& generator) {
    const float penalty = settings.at("repetition_penalty"), temperature = settings.at("temperature");
    for (int token : std::set<int>(history.begin(), history.end()))
        logits[token] = logits[token] > 0 ? logits[token] / penalty : logits[token] * penalty;

    std::vector<int> ids(logits.size());
    std::iota(ids.begin(), ids.end(), 0);
    std::stable_sort(ids.begin(), ids.end(), [&](int a, int b) { return logits[a] > logits[b]; });
    if (temperature == 0) return ids[0];
    const size_t top_k = static_cast<size_t>(settings.at("top_k"));
    if (top_k > 0 && top_k < ids.size()) ids.resize(top_k);

    std::vector<float> weights;
    for (int id : ids) weights.push_back(std::exp((logits[id] - logits[ids[0]]) / temperature));
    const float wanted = settings.at("top_p") * std::accumulate(weights.begin(), weights.end(), 0.0f);
    size_t kept = 1;
    for (float mass = weights[0]; mass < wanted && kept < weights.size();) mass += weights[kept++];

    return ids[std::discrete_distribution<int>(weights.begin(), weights.begin() + kept)(generator)];
}

// The words inside the list or object that follows a key. Requests are simple enough to need no JSON library.
std::istringstream words_of(const std::string& line, const std::string& key) {
    const size_t start = line.find_first_of("[{", line.find('"' + key + '"')) + 1;
    std::string inside = line.substr(start, line.find_first_of("]}", start) - start);
    std::replace_if(inside.begin(), inside.end(), [](char c) { return c == ',' || c == ':' || c == '"'; }, ' ');
    return std::istringstream(inside);
}

template <typename Number>
std::vector<Number> list_of(const std::string& line, const std::string& key) {
    std::vector<Number> numbers;
    auto words = words_of(line, key);
    for (Number number; words >> number;) numbers.push_back(number);
    return numbers;
}

int main() {
    std::mt19937 generator(1234);  // Seeded once, outside the loop.
    for (std::string line; std::getline(std::cin, line);) {
        Settings settings = OFF;
        auto words = words_of(line, "settings");
        for (std::string name; words >> name;) words >> settings[name];

        if (settings.size() > OFF.size()) {
            std::cout << R"({"unsupported": true})" << std::endl;
            continue;
        }
        const int token = next_token(list_of<float>(line, "logits"), list_of<int>(line, "history"), settings, generator);
        std::cout << R"({"token": )" << token << "}" << std::endl;  // endl flushes.
    }
}
