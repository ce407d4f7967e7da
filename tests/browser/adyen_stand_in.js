// The little of Adyen Web that the payment page uses. It refuses what Adyen's would.
// The test gives it `encrypt`, which makes a card at the double of Adyen's API.
window.AdyenWeb = {
  async AdyenCheckout(options) {
    if (!options.countryCode) throw new Error("give a countryCode");
    if (!options.clientKey.startsWith(options.environment)) throw new Error("give a client key");
    if (!options.paymentMethodsResponse.paymentMethods.length) throw new Error("give methods");
    return options;
  },
  Dropin: class {
    constructor(checkout, { onReady }) {
      Object.assign(this, { checkout, onReady });
    }
    mount(selector) {
      const input = Object.assign(document.createElement("input"), { ariaLabel: "Test card" });
      document.querySelector(selector).append((this.activePaymentMethod = input));
      setTimeout(this.onReady);
    }
    async submit() {
      const data = JSON.parse(await window.encrypt(this.activePaymentMethod.value));
      this.checkout.onSubmit({ data, isValid: true });
    }
  },
};
