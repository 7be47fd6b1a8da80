// The same worker as worker.py, in C++: g++ -O2 -o pricer worker.cpp

#include <algorithm>
#include <cmath>
#include <iostream>
#include <random>
#include <sstream>
#include <string>

static void send(const std::string& word, const std::string& data) {
    std::cout << word << ' ' << data.size() << '\n' << data << std::flush;
}

static void answer(const std::string& call) {
    double spot, strike, rate, volatility, years;
    long long paths, seed;
    std::istringstream fields(call);
    if (!(fields >> spot >> strike >> rate >> volatility >> years >> paths >> seed) || paths < 1 || years < 0) {
        return send("error", "A call is SPOT STRIKE RATE VOLATILITY YEARS PATHS SEED.");
    }
    const double drift = (rate - volatility * volatility / 2) * years, spread = volatility * std::sqrt(years);
    const double discount = std::exp(-rate * years);
    std::mt19937_64 chance(seed);
    std::normal_distribution<double> normal;
    double sum = 0, sum_of_squares = 0;
    for (long long path = 0; path < paths; ++path) {
        const double payoff = discount * std::max(spot * std::exp(drift + spread * normal(chance)) - strike, 0.0);
        sum += payoff;
        sum_of_squares += payoff * payoff;
    }
    std::ostringstream result;
    result.precision(17);
    result << sum / paths << ' ' << sum_of_squares / paths;
    send("ok", result.str());
}

int main() {
    send("ready", "");
    std::string word;
    std::size_t size;
    while (std::cin >> word >> size && std::cin.get() == '\n') {
        std::string call(size, '\0');
        std::cin.read(&call[0], size);
        answer(call);
    }
}
